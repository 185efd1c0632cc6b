//! 500 jobs in four pools compete for a quota of 1,000 pods and 1,800 CPUs, through the real ramp and allocator.
//!
//! Times are in seconds.

use policyjob::api::pool::{Mode, PolicyPoolSpec};
use policyjob::api::quantity::Millis;
use policyjob::api::workers::WorkersSpec;
use policyjob::controller::allocation::ramp::{Ramp, TaskBacklog, WorkerBounds};
use policyjob::controller::allocation::share::{Claim, QuotaAllocator, QuotaCapacity, WorkerAllocation};
use policyjob_engine::Time;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// An amount for each limit of the quota: pods, and CPUs.
type PerLimit = [Millis; LIMITS];

const LIMITS: usize = 2;
const QUOTA: PerLimit = [1000, 1800];
const JOBS: usize = 500;
/// How long a pod takes to start, and to go.
const STARTUP: u64 = 4;
const SHUTDOWN: u64 = 2;
/// All jobs have ended by then, unless one starves.
const TIME_LIMIT: u64 = 1500;
/// With demands frozen, the moves stop within the first time, and are watched until the second.
const SETTLED_AFTER: u64 = 20;
const WATCHED_FOR: u64 = 30;

fn pools() -> Vec<PolicyPoolSpec> {
    let pool = |weight, min_share, mode| PolicyPoolSpec {
        worker_defaults: None,
        weight: Some(weight),
        min_share: Some(min_share),
        mode: Some(mode),
    };
    vec![
        pool(3, 0, Mode::Fair),
        pool(1, 100, Mode::Fair),
        pool(2, 0, Mode::Fifo),
        pool(1, 0, Mode::Fair),
    ]
}

#[derive(Clone)]
struct SimulatedJob {
    arrives: u64,
    pool: usize,
    cost: PerLimit,
    /// Tasks that can run at once.
    width: u32,
    /// Worker-seconds in all, and done.
    work: u32,
    done: u32,
    bounds: WorkerBounds,
    ramp: Ramp,
    /// When each of its workers was created.
    workers: Vec<u64>,
    started: Option<u64>,
}

impl SimulatedJob {
    fn random(rng: &mut ChaCha8Rng) -> Self {
        let width: u32 = 1 << rng.random_range(0..8);
        let seconds = rng.random_range(20..120);
        let bounds = WorkerBounds {
            max: rng.random_range(4..100),
            ..WorkerBounds::of(&WorkersSpec::UNSET)
        };
        let arrives = rng.random_range(0..400);
        let pool = rng.random_range(0..4);
        let cpus = [1, 1, 1, 1, 2, 2, 4][rng.random_range(0..7)];
        Self {
            arrives,
            pool,
            cost: [1, cpus],
            width,
            work: width.min(bounds.max) * seconds,
            done: 0,
            ramp: Ramp::new(&bounds),
            bounds,
            workers: Vec::new(),
            started: None,
        }
    }

    fn tasks(&self) -> u32 {
        self.width.min(self.work - self.done)
    }

    fn held(&self) -> u32 {
        self.workers.len() as u32
    }

    fn claim(&self) -> Claim {
        Claim {
            pool: self.pool,
            demand: self.ramp.target(),
            held: self.held(),
            cost: self.cost.into(),
            yields: false,
        }
    }

    /// Works for one second, and returns how many workers were busy.
    fn work(&mut self, now: u64) -> u32 {
        let ready = self.workers.iter().filter(|&&created| now >= created + STARTUP).count() as u32;
        let tasks = self.tasks();
        let running = ready.min(tasks);
        if running > 0 {
            self.started.get_or_insert(now);
        }

        let load = TaskBacklog {
            waiting: tasks - running,
            unfinished: tasks,
            slots: self.started.map(|_| 1),
            progress: f64::from(self.done) / f64::from(self.work),
            startup: Time::from_secs(STARTUP),
        };
        self.ramp.observe(&self.bounds, &load, Time::from_secs(now));
        self.done += running;
        running
    }
}

/// A pod on its way out.
#[derive(Clone)]
struct LeavingPod {
    gone_at: u64,
    cost: PerLimit,
}

/// How many workers were created and drained.
#[derive(Clone, Copy, Default)]
struct Moves {
    created: u32,
    drained: u32,
}

impl Moves {
    fn add(&mut self, allocation: WorkerAllocation) {
        self.created += allocation.create;
        self.drained += allocation.drain;
    }
}

/// What one second's work took from the quota, and what it would have taken without one.
#[derive(Default)]
struct QuotaUse {
    busy: PerLimit,
    wanted: PerLimit,
}

impl QuotaUse {
    fn is_contended(&self) -> bool {
        (0..LIMITS).any(|limit| self.wanted[limit] > QUOTA[limit])
    }

    /// The working share of the scarcest resource.
    fn busy_share(&self) -> f64 {
        (0..LIMITS)
            .map(|limit| self.busy[limit] as f64 / QUOTA[limit] as f64)
            .fold(0.0, f64::max)
    }
}

#[derive(Clone, Default)]
struct SimulatedNamespace {
    now: u64,
    pools: Vec<PolicyPoolSpec>,
    jobs: Vec<SimulatedJob>,
    leaving: Vec<LeavingPod>,
    allocator: QuotaAllocator,
    /// The longest that a job in a Fair pool has waited for its first worker.
    longest_fair_wait: u64,
}

impl SimulatedNamespace {
    fn release(&mut self, job: usize, count: u32) {
        let job = &mut self.jobs[job];
        job.workers.truncate(job.workers.len() - count as usize);
        let pod = LeavingPod {
            gone_at: self.now + SHUTDOWN,
            cost: job.cost,
        };
        self.leaving.extend(std::iter::repeat_n(pod, count as usize));
    }

    fn capacities(&self) -> [QuotaCapacity; LIMITS] {
        std::array::from_fn(|limit| {
            let freeing: Millis = self.leaving.iter().map(|pod| pod.cost[limit]).sum();
            let held: Millis = self
                .jobs
                .iter()
                .map(|job| job.cost[limit] * Millis::from(job.held()))
                .sum();
            QuotaCapacity {
                total: QUOTA[limit],
                free: QUOTA[limit] - held - freeing,
                freeing,
            }
        })
    }

    /// One second of every job's work. Those that finish leave.
    fn work(&mut self) -> QuotaUse {
        let mut quota_use = QuotaUse::default();
        for index in 0..self.jobs.len() {
            let job = &mut self.jobs[index];
            let wanted = job.tasks().min(job.bounds.max);
            let busy = job.work(self.now);
            for limit in 0..LIMITS {
                quota_use.busy[limit] += job.cost[limit] * Millis::from(busy);
                quota_use.wanted[limit] += job.cost[limit] * Millis::from(wanted);
            }

            if self.pools[job.pool].mode == Some(Mode::Fair) {
                let wait = job.started.unwrap_or(self.now) - job.arrives;
                self.longest_fair_wait = self.longest_fair_wait.max(wait);
            }
            if job.done == job.work {
                let all = job.held();
                self.release(index, all);
            }
        }
        self.jobs.retain(|job| job.done < job.work);
        quota_use
    }

    /// One second of sharing out.
    fn allocate(&mut self) -> Vec<WorkerAllocation> {
        self.now += 1;
        self.leaving.retain(|pod| pod.gone_at > self.now);

        let claims: Vec<Claim> = self.jobs.iter().map(SimulatedJob::claim).collect();
        let now = Time::from_secs(self.now);
        let allocations = self.allocator.allocate(&self.capacities(), &self.pools, &claims, now);
        for (job, allocation) in allocations.iter().enumerate() {
            self.release(job, allocation.drain);
            self.jobs[job].workers.extend((0..allocation.create).map(|_| self.now));
        }

        let is_in_quota = self.capacities().iter().all(|capacity| capacity.free >= 0);
        assert!(is_in_quota, "the quota is exceeded at {} s", self.now);
        allocations
    }

    /// With demands frozen, the moves must stop, and no job may both lose and gain workers on the way.
    fn assert_settles(mut self) {
        let mut moves_by_job = vec![Moves::default(); self.jobs.len()];
        for second in 0..WATCHED_FOR {
            for (moves, allocation) in moves_by_job.iter_mut().zip(self.allocate()) {
                moves.add(allocation);
                assert!(
                    moves.created == 0 || moves.drained == 0,
                    "a job flaps at {} s",
                    self.now
                );

                let is_still = allocation.create + allocation.drain == 0;
                assert!(
                    second < SETTLED_AFTER || is_still,
                    "the shares do not settle at {} s",
                    self.now
                );
            }
        }
    }
}

#[test]
fn a_thousand_workers_and_five_hundred_jobs_stay_in_quota_busy_and_steady() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut coming: Vec<SimulatedJob> = (0..JOBS).map(|_| SimulatedJob::random(&mut rng)).collect();
    coming.sort_by_key(|job| job.arrives);
    let mut namespace = SimulatedNamespace {
        pools: pools(),
        ..SimulatedNamespace::default()
    };

    let mut busy_shares = Vec::new();
    let mut moves = Moves::default();
    let mut peak = 0;
    while !coming.is_empty() || !namespace.jobs.is_empty() {
        let now = namespace.now;
        assert!(now < TIME_LIMIT, "a job starves");
        namespace.jobs.extend(coming.extract_if(.., |job| job.arrives <= now));

        let quota_use = namespace.work();
        if quota_use.is_contended() {
            busy_shares.push(quota_use.busy_share());
        }
        for allocation in namespace.allocate() {
            moves.add(allocation);
        }
        peak = peak.max(namespace.jobs.iter().map(SimulatedJob::held).sum());
        if now % 50 == 25 {
            namespace.clone().assert_settles();
        }
    }

    let busy = busy_shares.iter().sum::<f64>() / busy_shares.len() as f64;
    let longest_fair_wait = namespace.longest_fair_wait;
    let Moves { created, drained } = moves;
    println!(
        "{} s; peak {peak} workers; {:.1}% of the quota busy over the {} s in which work waited; \
         {created} created, {drained} drained; longest wait in a Fair pool {longest_fair_wait} s",
        namespace.now,
        100.0 * busy,
        busy_shares.len()
    );
    assert_eq!(peak, 1000);
    assert!(longest_fair_wait <= 30);
    assert!(busy >= 0.85);
}
