//! `eval rank`: how many of the labelled tools a scorer ranks near the top, from each turn's user text alone.

use std::path::PathBuf;

use serde::Serialize;
use tool_attention::eval::{Suite, Task};
use tool_attention::score::{Conversation, Usage};
use tool_attention::{Agent, Gate};

use crate::Result;

#[derive(clap::Args)]
pub struct Args {
    /// A folder with tools.json and tasks.jsonl.
    pub suite: PathBuf,
    /// Learn from the first, third, fifth… tasks, and score the others.
    #[arg(long)]
    learn: bool,
}

pub fn run(args: &Args, suite: &Suite, gate: &Gate, json: bool) -> Result<()> {
    let recall =
        if args.learn { Recall::measure_learning(gate, suite) } else { Recall::measure(gate, suite) }?;
    if json {
        println!("{}", serde_json::to_string(&recall)?);
        return Ok(());
    }
    println!("{:<28}{:>7}", "tools", suite.registry().tools().len());
    println!("{:<28}{:>7}", "turns", recall.turns);
    let unlearned = recall.unlearned_recall_at_10.map(|value| ("recall@10 before learning", value));
    let rows = [("recall@5", recall.recall_at_5), ("recall@10", recall.recall_at_10)];
    for (label, value) in rows.into_iter().chain(unlearned) {
        println!("{label:<28}{:>6.1}%", 100.0 * value);
    }
    Ok(())
}

/// The share of a turn's tools among the best five and ten, averaged over the turns that need any.
#[derive(Debug, Serialize)]
struct Recall {
    recall_at_5: f64,
    recall_at_10: f64,
    /// The turns that were scored.
    turns: usize,
    /// On the same turns before learning, where there was any.
    #[serde(skip_serializing_if = "Option::is_none")]
    unlearned_recall_at_10: Option<f64>,
}

impl Recall {
    fn measure(gate: &Gate, suite: &Suite) -> Result<Self> {
        Self::over(gate, suite.tasks().iter(), "the suite")
    }

    /// Learns from the first, third, fifth… tasks, and scores the others.
    fn measure_learning(gate: &Gate, suite: &Suite) -> Result<Self> {
        let mut usage = Usage::new();
        for turn in suite.tasks().iter().step_by(2).flat_map(|task| &task.turns) {
            turn.tools.iter().for_each(|tool| usage.learn(&turn.user, tool));
        }
        let unseen = |gate: &Gate| {
            Self::over(gate, suite.tasks().iter().skip(1).step_by(2), "the second, fourth, sixth… tasks")
        };
        let unlearned_recall_at_10 = Some(unseen(gate)?.recall_at_10);
        Ok(Self { unlearned_recall_at_10, ..unseen(&gate.with_usage(&usage))? })
    }

    fn over<'a>(gate: &Gate, tasks: impl Iterator<Item = &'a Task>, what: &str) -> Result<Self> {
        let agent = Agent::new();
        let (mut at_5, mut at_10, mut turns) = (0.0, 0.0, 0);
        for turn in tasks.flat_map(|task| &task.turns).filter(|turn| !turn.tools.is_empty()) {
            // `rank` would not say that TF-IDF stood in for a scorer that failed.
            if let Some(failure) = gate.select(&agent, &Conversation::new().user(&turn.user))?.fallback() {
                return Err(failure.clone().into());
            }
            let best = gate.rank(&agent, &turn.user, 10);
            let recall = |k| {
                let found = best.iter().take(k).filter(|(tool, _)| turn.tools.contains(tool.id()));
                found.count() as f64 / turn.tools.len() as f64
            };
            at_5 += recall(5);
            at_10 += recall(10);
            turns += 1;
        }
        if turns == 0 {
            return Err(format!("no turn in {what} is labelled with a tool").into());
        }
        let (recall_at_5, recall_at_10) = (at_5 / turns as f64, at_10 / turns as f64);
        Ok(Self { recall_at_5, recall_at_10, turns, unlearned_recall_at_10: None })
    }
}

#[cfg(test)]
mod tests {
    use std::{env, fs};

    use serde_json::json;
    use tool_attention::score::Query;
    use tool_attention::{Error, ErrorKind, IntentScorer, ToolRegistry};

    use super::*;

    /// Gives no scores at all.
    struct Broken;

    impl IntentScorer for Broken {
        fn index(&self, _: &ToolRegistry) -> Result<Box<dyn IntentScorer>, Error> {
            Ok(Box::new(Self))
        }

        fn score(&self, _: &Query<'_>) -> Result<Vec<f32>, Error> {
            Ok(Vec::new())
        }
    }

    #[test]
    fn half_of_a_turns_tools_is_a_recall_of_a_half() {
        let tools =
            r#"{"servers": [{"name": "home", "tools": [{"name": "lock_door"}, {"name": "dim_lights"}]}]}"#;
        let tasks = r#"{"id": "night", "turns": [{"user": "Lock up", "tools": ["home/lock_door", "home/dim_lights"]}]}"#;
        let suite = Suite::from_json(tools, tasks).unwrap();
        let recall = Recall::measure(&Gate::new(suite.registry().clone()), &suite).unwrap();
        assert_eq!((recall.recall_at_10, recall.turns), (0.5, 1));
    }

    #[test]
    fn recall_with_learning_scores_only_the_tasks_that_it_did_not_learn() {
        let task = |user, tool| json!({"id": user, "turns": [{"user": user, "tools": [tool]}, {"user": "ta", "tools": []}]});
        let tasks = [
            task("bounce the api", "ops/restart_service"),
            task("bounce the cache", "ops/restart_service"),
            task("weather?", "ops/weather_forecast"),
            task("somewhere to sit", "ops/book_room"),
        ];
        let tools = json!({"servers": [{"name": "ops", "tools": [
            {"name": "book_room", "description": "Reserve a meeting room."},
            {"name": "parcel_track", "description": "Track a parcel."},
            {"name": "read_logs", "description": "Read the error logs of a worker."},
            {"name": "restart_service", "description": "Restart a service."},
            {"name": "translate_text", "description": "Translate text into another language."},
            {"name": "weather_forecast", "description": "Get the weather forecast for a city."},
        ]}]});
        let suite =
            Suite::from_json(&tools.to_string(), &tasks.map(|task| task.to_string()).join("\n")).unwrap();
        let gate = Gate::new(suite.registry().clone());
        let json = |recall: Result<Recall>| serde_json::to_value(recall.unwrap()).unwrap();
        assert_eq!(
            json(Recall::measure(&gate, &suite)),
            json!({"recall_at_5": 0.25, "recall_at_10": 0.25, "turns": 4})
        );
        assert_eq!(
            json(Recall::measure_learning(&gate, &suite)),
            json!({"recall_at_5": 0.5, "recall_at_10": 0.5, "turns": 2, "unlearned_recall_at_10": 0.0})
        );

        let broken = Gate::builder(suite.registry().clone()).scorer(Broken).build().unwrap();
        let failure = Recall::measure(&broken, &suite).unwrap_err();
        assert_eq!(failure.downcast_ref::<Error>().unwrap().kind(), ErrorKind::Scorer);
    }

    fn suites() -> PathBuf {
        PathBuf::from(env::var_os("TOOL_ATTENTION_SHARED").expect("set TOOL_ATTENTION_SHARED")).join("suites")
    }

    fn recall(gate: &Gate, suite: &Suite) -> f64 {
        Recall::measure(gate, suite).unwrap().recall_at_10
    }

    #[test]
    #[ignore = "needs TOOL_ATTENTION_SHARED"]
    fn tf_idf_keeps_its_mean_recall() {
        let folders = fs::read_dir(suites()).unwrap().map(|entry| entry.unwrap().path());
        let suites = folders.filter(|folder| folder.is_dir()).map(|folder| Suite::open(folder).unwrap());
        let recalls: Vec<_> =
            suites.map(|suite| recall(&Gate::new(suite.registry().clone()), &suite)).collect();
        assert!(recalls.iter().sum::<f64>() / recalls.len() as f64 >= 0.65, "{recalls:?}");
    }

    #[cfg(feature = "load-dynamic")]
    #[test]
    #[ignore = "needs TOOL_ATTENTION_SHARED, TOOL_ATTENTION_MODEL and ORT_DYLIB_PATH"]
    fn an_english_model_does_not_drag_a_hybrid_down_on_korean() {
        use tool_attention::score::{EmbeddingScorer, Hybrid, OnnxEmbedder, TfIdf};

        let suite = Suite::open(suites().join("functionchat-ko")).unwrap();
        let model = env::var_os("TOOL_ATTENTION_MODEL").expect("set TOOL_ATTENTION_MODEL");
        let dense = EmbeddingScorer::new(OnnxEmbedder::load(model).unwrap());
        let hybrid =
            Gate::builder(suite.registry().clone()).scorer(Hybrid::new(TfIdf::new(), dense)).build().unwrap();
        let (lexical, hybrid) =
            (recall(&Gate::new(suite.registry().clone()), &suite), recall(&hybrid, &suite));
        assert!(hybrid > lexical - 0.03, "{hybrid} against {lexical}");
    }
}
