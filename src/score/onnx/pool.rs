//! A session runs one text at a time, so each concurrent caller borrows its own.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::lock;

pub(super) struct Pool<T> {
    state: Mutex<Stock<T>>,
    returned: Condvar,
}

struct Stock<T> {
    idle: Vec<T>,
    /// How many more may be opened.
    unopened: usize,
}

/// Returns its item even if the borrower panics.
struct Loan<'a, T> {
    pool: &'a Pool<T>,
    item: Option<T>,
}

impl<T> Pool<T> {
    pub fn new(first: T, size: usize) -> Self {
        let state = Stock { idle: vec![first], unopened: size.saturating_sub(1) };
        Self { state: Mutex::new(state), returned: Condvar::new() }
    }

    /// Runs `work` on an idle item, else on one from `open`, else on the next one returned.
    /// The lock is held for neither `open` nor `work`.
    pub fn with<R>(&self, open: impl Fn() -> Option<T>, work: impl FnOnce(&mut T) -> R) -> R {
        let item = self.take(open);
        let mut loan = Loan { pool: self, item: None };
        work(loan.item.insert(item))
    }

    fn take(&self, open: impl Fn() -> Option<T>) -> T {
        let is_exhausted = |stock: &mut Stock<T>| stock.idle.is_empty() && stock.unopened == 0;
        loop {
            let waited = self.returned.wait_while(lock(&self.state), is_exhausted);
            let mut state = waited.unwrap_or_else(PoisonError::into_inner);
            if let Some(item) = state.idle.pop() {
                return item;
            }
            state.unopened -= 1;
            drop(state);
            if let Some(item) = open() {
                return item;
            }
        }
    }
}

impl<T> Drop for Loan<'_, T> {
    fn drop(&mut self) {
        lock(&self.pool.state).idle.extend(self.item.take());
        self.pool.returned.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::thread;

    use super::*;

    #[test]
    fn a_second_caller_works_while_the_first_is_busy() {
        let pool = Pool::new("first", 2);
        let both = pool.with(|| None, |outer| (*outer, pool.with(|| Some("second"), |inner| *inner)));
        assert_eq!(both, ("first", "second"));
    }

    #[test]
    fn callers_share_what_there_is_when_no_more_can_be_opened() {
        for opens in [true, false] {
            let (pool, attempts) = (Pool::new(0, 3), AtomicUsize::new(0));
            let open = || {
                attempts.fetch_add(1, SeqCst);
                opens.then_some(0)
            };
            let work = |uses: &mut usize| {
                thread::yield_now();
                *uses += 1;
            };
            thread::scope(|scope| {
                for _ in 0..8 {
                    scope.spawn(|| (0..20).for_each(|_| pool.with(open, work)));
                }
            });
            assert!(attempts.load(SeqCst) <= 2);
            assert_eq!(lock(&pool.state).idle.iter().sum::<usize>(), 160);
        }
    }
}
