//! The threads among which a task divides its work. Tasks take turns on them, in the order in which they ask.

use std::cell::RefCell;
use std::io;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::threads::thread;

/// How long the cores have worked for a task, and how long it has waited for them.
#[derive(Default)]
struct CoreUse {
    busy: Duration,
    waited: Duration,
}

thread_local! {
    /// That of the task on this thread.
    static CORE_USE: RefCell<CoreUse> = RefCell::default();
}

/// No call on these threads may ask for them again: while it waited, its thread would take up other work.
pub(crate) struct Cores(ThreadPool);

impl Cores {
    pub fn new(threads: usize) -> io::Result<Self> {
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads)
            .spawn_handler(|pool_thread| thread().spawn(|| pool_thread.run()).map(drop))
            .build();
        pool.map(Self).map_err(|error| io::Error::other(error.to_string()))
    }

    /// Makes some calls side by side, and waits for them.
    fn run(&self, calls: impl Iterator<Item = impl FnOnce() + Send>) {
        let began = Instant::now();
        let busy = Mutex::new(Duration::ZERO);
        self.0.in_place_scope_fifo(|scope| {
            for call in calls {
                scope.spawn_fifo(|_| {
                    let began = Instant::now();
                    call();
                    *busy.lock() += began.elapsed();
                });
            }
        });
        CORE_USE.with_borrow_mut(|used| {
            used.busy += busy.into_inner();
            used.waited += began.elapsed();
        });
    }

    /// Runs a task, and gives its time, summed over the threads that worked for it.
    pub fn timed<T>(task: impl FnOnce() -> T) -> (T, Duration) {
        let began = Instant::now();
        CORE_USE.take();
        let outcome = task();
        let CoreUse { busy, waited } = CORE_USE.take();
        (outcome, began.elapsed().saturating_sub(waited) + busy)
    }

    /// Each thread adds items to a sum of its own, and those are merged in no set order. None if there is no item.
    pub fn fold<Item: Send, T: Send, E: Send>(
        &self,
        items: Vec<Item>,
        add: impl Fn(Option<T>, Item) -> Result<T, E> + Sync,
        merge: impl Fn(&mut T, T) + Sync,
    ) -> Result<Option<T>, E> {
        let threads = self.0.current_num_threads().min(items.len());
        let queue = Mutex::new(items.into_iter());
        let finished: Mutex<Option<T>> = Mutex::new(None);
        let failure = Mutex::new(None);

        let next = || failure.lock().is_none().then(|| queue.lock().next()).flatten();
        let work = || {
            let sum = std::iter::from_fn(next).try_fold(None, |sum, item| add(sum, item).map(Some));
            let mut sum = match sum {
                Ok(Some(sum)) => sum,
                Ok(None) => return,
                Err(error) => {
                    failure.lock().get_or_insert(error);
                    return;
                }
            };
            // The lock is not held while merging, so sums meet in pairs.
            loop {
                let mut waiting = finished.lock();
                let Some(other) = waiting.take() else {
                    *waiting = Some(sum);
                    return;
                };
                drop(waiting);
                merge(&mut sum, other);
            }
        };
        self.run(std::iter::repeat_n(&work, threads));
        failure.into_inner().map_or(Ok(finished.into_inner()), Err)
    }

    /// Applies `call` to each item, and keeps their order.
    pub fn map<Item: Send, T: Send>(&self, items: Vec<Item>, call: impl Fn(Item) -> T + Sync) -> Vec<T> {
        let mut results: Vec<Option<T>> = items.iter().map(|_| None).collect();
        let call = &call;
        let pairs = items.into_iter().zip(&mut results);
        self.run(pairs.map(|(item, result)| move || *result = Some(call(item))));
        results.into_iter().flatten().collect()
    }
}
