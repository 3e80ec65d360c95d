use serde_json::{Value, json};
use tool_attention::audit::{Audit, Bill, Cost, ModelPrices, PriceList};

use super::{DAY, NOW, shop};

fn prices() -> PriceList {
    PriceList::from_json(include_str!("../../fixtures/prices-v1.json")).unwrap()
}

/// Tokens are given in thousands: uncached, read, written, and output.
fn usage(time: u64, labels: Value, billed: [u64; 4], expected: u64, ungated: [u64; 4]) -> Value {
    let tokens = |thousands: [u64; 4]| {
        let [uncached, read, written, output] = thousands.map(|count| count * 1000);
        json!({"uncached": uncached, "cache_read": read, "cache_write": written, "output": output})
    };
    json!({
        "version": 1, "time": time, "labels": labels, "type": "usage",
        "billed": tokens(billed), "expected_cache_read": expected * 1000, "ungated": tokens(ungated),
    })
}

fn bill_of(events: &[Value], days: u32, prices: &PriceList) -> Bill {
    let (registry, policy) = shop();
    let mut audit = Audit::with_window(&registry, &policy, days, None);
    events.iter().for_each(|event| audit.observe(&serde_json::from_value(event.clone()).unwrap()).unwrap());
    audit.bill(prices)
}

fn events() -> Vec<Value> {
    let acme = json!({"tenant": "acme", "model": "large"});
    vec![
        // Another conversation has cached the tools, so there is a hit that nobody expected.
        usage(NOW - DAY, acme.clone(), [0, 100, 100, 10], 0, [0, 1100, 100, 10]),
        // The cache has expired, and all is written again.
        usage(NOW, acme, [0, 0, 300, 10], 200, [0, 0, 1300, 10]),
        usage(NOW, json!({"tenant": "zeta", "model": "small"}), [200, 800, 0, 0], 900, [0, 0, 0, 0]),
        usage(NOW, json!({}), [1000, 0, 0, 0], 0, [3000, 0, 0, 0]),
        usage(NOW - 40 * DAY, json!({"tenant": "gone"}), [1000, 0, 0, 0], 0, [1000, 0, 0, 0]),
    ]
}

#[track_caller]
fn assert_costs(cost: Option<Cost>, expected: [f64; 3]) {
    let Cost { billed, saving, shortfall, .. } = cost.unwrap();
    assert!([billed, saving, shortfall].iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-9), "{cost:?}");
}

#[test]
fn each_model_is_priced_at_its_own_prices_by_day_and_by_label() {
    let bill = bill_of(&events(), 30, &prices());
    assert_eq!(bill.days.keys().collect::<Vec<_>>(), ["2024-10-03", "2024-10-04"]);
    assert_costs(bill.days["2024-10-03"].cost, [0.03 + 0.375 + 0.15, 0.3, 0.0]);

    let tenants = &bill.labels["tenant"];
    let names: Vec<_> = tenants.iter().map(|tenant| tenant.value.as_deref()).collect();
    assert_eq!(names, [Some("acme"), Some("zeta"), None]);
    assert_costs(tenants[0].days["2024-10-04"].cost, [1.125 + 0.15, 3.75, 0.2 * (3.75 - 0.3)]);
    assert_costs(tenants[1].total.cost, [0.14, -0.14, 0.1 * (0.5 - 0.05)]);
    assert_costs(tenants[2].total.cost, [0.5, 1.0, 0.0]);
    assert_costs(bill.total.cost, [0.555 + 1.275 + 0.14 + 0.5, 0.3 + 3.75 - 0.14 + 1.0, 0.69 + 0.045]);
    assert_eq!(bill.warnings, [""; 0]);

    let reversed: Vec<_> = events().into_iter().rev().collect();
    assert_eq!(bill_of(&reversed, 30, &prices()), bill);
}

#[test]
fn a_hit_that_was_not_expected_hides_no_shortfall() {
    let total = bill_of(&events(), 30, &PriceList::default()).total;
    assert_eq!((total.expected_cache_read, total.billed.cache_read), (1_100_000, 900_000));
    assert_eq!((total.shortfall, total.missed_responses, total.cost), (300_000, 1, None));
}

#[test]
fn long_writes_have_their_own_price() {
    let mut event = usage(NOW, json!({"model": "large"}), [0, 0, 1000, 0], 0, [0; 4]);
    event["billed"]["cache_write_long"] = 400_000.into();
    let cost = 0.6 * 3.75 + 0.4 * 6.0;
    assert_costs(bill_of(&[event], 30, &prices()).total.cost, [cost, -cost, 0.0]);
}

#[test]
fn a_sum_that_includes_an_unpriced_model_has_no_cost() {
    let prices = PriceList::new([ModelPrices::new(0.5, 0.05, 2.0).model("small")]).unwrap();
    let bill = bill_of(&events(), 30, &prices);
    let priced: Vec<_> = bill.labels["tenant"].iter().map(|tenant| tenant.total.cost.is_some()).collect();
    assert_eq!((bill.total.cost, priced), (None, vec![false, true, false]));
    assert!(bill.warnings[0].contains("events without the label `model`, `large`"), "{:?}", bill.warnings);
}

#[test]
fn a_misspelt_model_does_not_get_the_general_prices_unnoticed() {
    let bill = bill_of(&[usage(NOW, json!({"model": "Large"}), [1, 0, 0, 0], 0, [0; 4])], 30, &prices());
    assert!(
        bill.warnings[0].contains("`Large`") && bill.warnings[0].contains("`large`"),
        "{:?}",
        bill.warnings
    );
}

#[test]
fn a_label_with_endless_values_is_bounded_and_costs_no_other_label_anything() {
    let event = |n: u64| {
        let labels = json!({"conversation": n.to_string(), "tenant": (n / 10_000).to_string()});
        usage(NOW, labels, [1, 0, 0, 0], 0, [0; 4])
    };
    let bill = bill_of(&(0..10_005).map(event).collect::<Vec<_>>(), 30, &prices());
    let (conversations, tenants) = (&bill.labels["conversation"], &bill.labels["tenant"]);
    assert_eq!((conversations.len(), conversations[10_000].total.responses), (10_001, 5));
    assert_eq!((tenants[1].value.as_deref(), tenants[1].total.responses), (Some("1"), 5));
    assert!(bill.warnings[0].starts_with("5 responses count as if they lacked a label"));
}

#[test]
fn dates_follow_the_calendar_and_huge_counts_do_not_overflow() {
    let event = |day| {
        let huge = json!({"uncached": u64::MAX, "cache_read": u64::MAX, "cache_write_long": u64::MAX});
        json!({"version": 1, "time": day * DAY, "type": "usage", "billed": huge, "expected_cache_read": u64::MAX, "ungated": huge})
    };
    let bill = bill_of(&[0, 11_016, 20_088, 47_541].map(event), 50_000, &prices());
    assert_eq!(
        bill.days.keys().collect::<Vec<_>>(),
        ["1970-01-01", "2000-02-29", "2024-12-31", "2100-03-01"]
    );
    assert_eq!(bill.total.billed.input(), u64::MAX);
}

#[test]
fn a_wrong_price_list_is_an_error_that_names_the_cause() {
    let entry = r#"{"model": "m", "input": 1, "cache_read": 0.1, "output": 4}"#;
    let list = |entries: &str| format!(r#"{{"prices": [{entries}]}}"#);
    let expected = PriceList::new([ModelPrices::new(1.0, 0.1, 4.0).model("m")]).unwrap();
    assert_eq!(PriceList::from_json(&format!("\u{feff}{}\r\n", list(entry))).unwrap(), expected);
    for (json, cause) in [
        (list(&entry.replace("cache_read", "cached")), "unknown field `cached`"),
        (list(&entry.replace(r#", "output": 4"#, "")), "missing field `output`"),
        (list(&entry.replace('4', "-4")), "`m` has the price -4"),
        (list(&[entry; 2].join(",")), "`m` stands twice"),
        (format!("[{entry}]"), "expected a map"),
        (r#"{"version": 2, "tiers": []}"#.into(), "upgrade tool-attention"),
    ] {
        let error = PriceList::from_json(&json).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    PriceList::new([ModelPrices::new(1.0, 0.1, 4.0).cache_write(f64::NAN)]).unwrap_err();
}
