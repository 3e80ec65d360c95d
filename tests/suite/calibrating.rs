//! Fitting weights and thresholds to a suite.

use serde_json::json;
use tool_attention::eval::{Calibrator, Suite, Threshold};
use tool_attention::gate::Settings;
use tool_attention::score::{Calibration, Conversation};
use tool_attention::{Agent, ErrorKind, Gate};

/// A suite with one conversation for each pair of a request and the tool that it calls.
fn suite<'a>(turns: impl IntoIterator<Item = (&'a str, &'a str)>) -> Suite {
    let tools = ["get_rain", "get_wind", "get_snow"].map(|name| json!({"name": name}));
    let line = |(user, tool): (_, &str)| {
        let tools: Vec<_> = tool.split_whitespace().map(|tool| format!("sky/{tool}")).collect();
        json!({"turns": [{"user": user, "tools": tools}]}).to_string() + "\n"
    };
    let tasks: String = turns.into_iter().map(line).collect();
    Suite::from_json(&json!({"servers": [{"name": "sky", "tools": tools}]}).to_string(), &tasks).unwrap()
}

fn gate() -> Gate {
    Gate::new(suite([("rain", "")]).registry().clone())
}

/// Asking about rain leads to a call in `calls` of each four conversations.
fn rainy(calls: usize) -> Suite {
    suite((0..200).map(|at| ("rain", if at % 4 < calls { "get_rain" } else { "" })))
}

fn chance_of_rain(calibration: Calibration) -> f32 {
    let selection =
        gate().with_calibration(calibration).select(&Agent::new(), &Conversation::new().user("rain"));
    selection.unwrap().decision("sky/get_rain").unwrap().probability.unwrap()
}

fn calibrator(suite: &Suite) -> Calibrator {
    Calibrator::new().suite(suite, &gate(), 1.0).unwrap()
}

#[test]
fn fitted_probabilities_match_how_often_a_tool_is_called() {
    for calls in [1, 3] {
        let chance = chance_of_rain(calibrator(&rainy(calls)).fit().unwrap());
        assert!((chance - calls as f32 / 4.0).abs() < 0.05, "{calls}: {chance}");
    }
}

#[test]
fn fitting_twice_gives_the_same_file() {
    let fit = || calibrator(&rainy(1)).fit().unwrap().to_json();
    assert_eq!(fit(), fit());
}

#[test]
fn a_heavier_suite_counts_for_more() {
    let with = |weight| {
        chance_of_rain(calibrator(&rainy(1)).suite(&rainy(4), &gate(), weight).unwrap().fit().unwrap())
    };
    assert!(with(0.1) < 0.35 && with(50.0) > 0.8, "{} {}", with(0.1), with(50.0));
}

#[test]
fn a_fold_does_not_see_its_own_conversations() {
    let even_calls = suite((0..200).map(|at| ("rain", if at % 2 == 0 { "get_rain" } else { "get_wind" })));
    let chances: Vec<_> =
        calibrator(&even_calls).cross_validate(2).unwrap().into_iter().map(chance_of_rain).collect();
    assert!(chances[0] < 0.1 && chances[1] > 0.9, "{chances:?}");
}

#[test]
fn a_family_that_is_left_out_gets_no_weight() {
    let fitted = |calibrator: Calibrator| calibrator.fit().unwrap().to_json();
    assert!(fitted(calibrator(&rainy(3))).contains("\"request."));
    assert!(!fitted(calibrator(&rainy(3)).without("request").unwrap()).contains("\"request."));
}

#[test]
fn nothing_to_fit_and_a_bad_weight_are_errors() {
    assert!(calibrator(&rainy(0)).fit().unwrap_err().to_string().contains("nothing to fit"));
    assert!(Threshold::fit(&rainy(0), &gate(), 5).unwrap_err().to_string().contains("nothing to fit"));
    for weight in [0.0, -1.0, f32::NAN] {
        assert_eq!(
            Calibrator::new().suite(&rainy(1), &gate(), weight).unwrap_err().kind(),
            ErrorKind::Configuration
        );
    }
}

#[test]
fn a_fitted_threshold_parts_the_needed_tools_from_the_rest() {
    let suite =
        suite([("get rain", "get_rain"), ("get wind", "get_wind"), ("get snow", "get_snow")].repeat(5));
    let fitted = Threshold::fit(&suite, &gate(), 5).unwrap();
    assert_eq!((fitted.f1, fitted.held_out_f1), (1.0, 1.0));
    let loaded = |threshold| {
        let gate = gate().with_settings(Settings::new().threshold(threshold)).unwrap();
        gate.select(&Agent::new(), &Conversation::new().user("get wind")).unwrap().tools().count()
    };
    assert_eq!((loaded(0.0), loaded(fitted.value)), (3, 1));
}
