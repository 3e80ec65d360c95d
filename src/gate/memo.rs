use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering};

const UNKNOWN: u8 = 0;
const NO: u8 = 1;
const YES: u8 = 2;

/// Answers to numbered questions, each worked out once. It allocates at the first question, and is
/// atomic only so that a [`Situation`](super::Situation) stays `Sync`.
pub(super) struct Memo {
    questions: usize,
    answers: OnceLock<Box<[AtomicU8]>>,
}

impl Memo {
    pub fn new(questions: usize) -> Self {
        Self { questions, answers: OnceLock::new() }
    }

    pub fn answer(&self, question: usize, work_out: impl FnOnce() -> bool) -> bool {
        let answers =
            self.answers.get_or_init(|| (0..self.questions).map(|_| AtomicU8::new(UNKNOWN)).collect());
        let Some(known) = answers.get(question) else { return work_out() };
        if known.load(Ordering::Relaxed) == UNKNOWN {
            known.store(if work_out() { YES } else { NO }, Ordering::Relaxed);
        }
        known.load(Ordering::Relaxed) == YES
    }
}
