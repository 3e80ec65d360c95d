use serde::Serialize;

use super::{Suite, Task};
use crate::error::{Error, ErrorKind, Result};
use crate::gate::Gate;
use crate::score::{Usage, top};

/// How many of the labelled tools a scorer ranks near the top, from each turn's user text alone.
///
/// Recall is the share of a turn's tools among the best `k`, averaged over the turns that need any.
/// The gate's policy plays no part.
///
/// ```
/// use tool_attention::Gate;
/// use tool_attention::eval::{Recall, Suite};
///
/// let tools = r#"{"servers": [{"name": "home", "tools": [{"name": "lock_door"}, {"name": "dim_lights"}]}]}"#;
/// let tasks = r#"{"id": "night", "turns": [{"user": "Lock up", "tools": ["home/lock_door", "home/dim_lights"]}]}"#;
/// let suite = Suite::from_json(tools, tasks)?;
///
/// let recall = Recall::measure(&Gate::new(suite.registry().clone()), &suite)?;
/// assert_eq!((recall.recall_at_10, recall.turns), (0.5, 1));
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Recall {
    /// Recall in the best five, in `0..=1`.
    pub recall_at_5: f64,
    /// Recall in the best ten, in `0..=1`.
    pub recall_at_10: f64,
    /// The turns that were scored.
    pub turns: usize,
    /// Recall in the best ten on the same turns before learning, where there was any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unlearned_recall_at_10: Option<f64>,
}

impl Recall {
    /// Scores every turn of `suite` that needs a tool.
    ///
    /// # Errors
    /// If no turn does, or the scorer fails. TF-IDF does not stand in for it here.
    pub fn measure(gate: &Gate, suite: &Suite) -> Result<Self> {
        Self::over(gate, suite.tasks().iter(), "the suite")
    }

    /// Learns from the first, third, fifth… tasks, and scores the others.
    ///
    /// # Errors
    /// As for [`measure`](Self::measure).
    pub fn measure_learning(gate: &Gate, suite: &Suite) -> Result<Self> {
        let mut usage = Usage::new();
        for turn in suite.tasks().iter().step_by(2).flat_map(Task::turns) {
            turn.tools().iter().for_each(|tool| usage.learn(turn.user(), tool));
        }
        let unseen = |gate: &Gate| {
            Self::over(gate, suite.tasks().iter().skip(1).step_by(2), "the second, fourth, sixth… tasks")
        };
        let unlearned_recall_at_10 = Some(unseen(gate)?.recall_at_10);
        Ok(Self { unlearned_recall_at_10, ..unseen(&gate.with_usage(&usage))? })
    }

    fn over<'a>(gate: &Gate, tasks: impl Iterator<Item = &'a Task>, what: &str) -> Result<Self> {
        let (mut at_5, mut at_10, mut turns) = (0.0, 0.0, 0);
        for turn in tasks.flat_map(Task::turns).filter(|turn| !turn.tools().is_empty()) {
            let (scores, fallback) = gate.ranker.unrestricted().score(turn.user());
            fallback.map_or(Ok(()), Err)?;
            let best = top(&scores, 10, |_| true);
            let is_needed =
                |(tool, _): &&(usize, f32)| turn.tools().contains(gate.registry().tools()[*tool].id());
            let recall = |k| best.iter().take(k).filter(is_needed).count() as f64 / turn.tools().len() as f64;
            at_5 += recall(5);
            at_10 += recall(10);
            turns += 1;
        }
        if turns == 0 {
            return Err(Error::new(ErrorKind::Format, format!("no turn in {what} is labelled with a tool")));
        }
        let (recall_at_5, recall_at_10) = (at_5 / turns as f64, at_10 / turns as f64);
        Ok(Self { recall_at_5, recall_at_10, turns, unlearned_recall_at_10: None })
    }
}
