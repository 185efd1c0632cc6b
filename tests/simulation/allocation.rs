//! 500 jobs in four pools compete for a quota of 1,000 pods and 1,800 CPUs, through the real ramp and share-out.

use policyjob::api::pool::{Mode, PolicyPoolSpec};
use policyjob::api::quantity::Millis;
use policyjob::api::workers::WorkersSpec;
use policyjob::controller::allocation::ramp::{Load, Ramp, WorkerBounds};
use policyjob::controller::allocation::share::{Allotment, Claim, Room, Sharer};
use policyjob_engine::Time;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const QUOTA: [Millis; 2] = [1000, 1800];
const STARTUP: u64 = 4;
const SHUTDOWN: u64 = 2;

#[derive(Clone)]
struct SimulatedJob {
    arrives: u64,
    pool: usize,
    cost: [Millis; 2],
    /// Tasks that can run at once, and worker-seconds in all and done.
    width: u32,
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
        let (width, seconds) = (1 << rng.random_range(0..8), rng.random_range(20..120));
        let bounds = WorkerBounds {
            max: rng.random_range(4..100),
            ..WorkerBounds::of(&WorkersSpec::UNSET)
        };
        let (arrives, pool, cpus) = (
            rng.random_range(0..400),
            rng.random_range(0..4),
            [1, 1, 1, 1, 2, 2, 4][rng.random_range(0..7)],
        );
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
}

#[derive(Clone)]
struct SimulatedNamespace {
    now: u64,
    pools: Vec<PolicyPoolSpec>,
    jobs: Vec<SimulatedJob>,
    /// Pods on their way out: when each is gone, and its cost.
    leaving: Vec<(u64, [Millis; 2])>,
    sharer: Sharer,
}

impl SimulatedNamespace {
    fn release(&mut self, job: usize, count: u32) {
        let job = &mut self.jobs[job];
        job.workers.truncate(job.workers.len() - count as usize);
        self.leaving.extend((0..count).map(|_| (self.now + SHUTDOWN, job.cost)));
    }

    fn rooms(&self) -> [Room; 2] {
        [0, 1].map(|limit| {
            let freeing: Millis = self.leaving.iter().map(|(_, cost)| cost[limit]).sum();
            let held: Millis = self
                .jobs
                .iter()
                .map(|job| job.cost[limit] * job.workers.len() as Millis)
                .sum();
            Room {
                total: QUOTA[limit],
                free: QUOTA[limit] - held - freeing,
                freeing,
            }
        })
    }

    /// One second of sharing out.
    fn share(&mut self) -> Vec<Allotment> {
        self.now += 1;
        self.leaving.retain(|&(gone, _)| gone > self.now);
        let claim = |job: &SimulatedJob| Claim {
            pool: job.pool,
            demand: job.ramp.target(),
            held: job.workers.len() as u32,
            cost: job.cost.into(),
            yields: false,
        };
        let claims: Vec<Claim> = self.jobs.iter().map(claim).collect();
        let allotments = self
            .sharer
            .allot(&self.rooms(), &self.pools, &claims, Time::from_secs(self.now));
        for (job, allotment) in allotments.iter().enumerate() {
            self.release(job, allotment.drain);
            self.jobs[job].workers.extend((0..allotment.create).map(|_| self.now));
        }
        assert!(
            self.rooms().iter().all(|room| room.free >= 0),
            "the quota is exceeded at {} s",
            self.now
        );
        allotments
    }

    /// With demands frozen, the moves must stop, and no job may both lose and gain workers on the way.
    fn assert_settles(mut self) {
        let mut moves = vec![(0, 0); self.jobs.len()];
        for second in 0..30 {
            for (moves, allotment) in moves.iter_mut().zip(self.share()) {
                *moves = (moves.0 + allotment.create, moves.1 + allotment.drain);
                assert!(moves.0 == 0 || moves.1 == 0, "a job flaps at {} s", self.now);
                assert!(
                    second < 20 || allotment.create + allotment.drain == 0,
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
    let mut coming: Vec<SimulatedJob> = (0..500).map(|_| SimulatedJob::random(&mut rng)).collect();
    coming.sort_by_key(|job| job.arrives);
    let pool = |(weight, min_share, mode)| PolicyPoolSpec {
        weight: Some(weight),
        min_share: Some(min_share),
        mode: Some(mode),
    };
    let pools = [
        (3, 0, Mode::Fair),
        (1, 100, Mode::Fair),
        (2, 0, Mode::Fifo),
        (1, 0, Mode::Fair),
    ]
    .map(pool)
    .into();
    let mut namespace = SimulatedNamespace {
        now: 0,
        pools,
        jobs: Vec::new(),
        leaving: Vec::new(),
        sharer: Sharer::default(),
    };
    let (mut busy_shares, mut longest_fair_wait, mut peak, mut created, mut drained) = (Vec::new(), 0, 0, 0, 0);
    while !coming.is_empty() || !namespace.jobs.is_empty() {
        let now = namespace.now;
        assert!(now < 1500, "a job starves");
        namespace.jobs.extend(coming.extract_if(.., |job| job.arrives <= now));
        let (mut busy, mut wanted) = ([0; 2], [0; 2]);
        for index in 0..namespace.jobs.len() {
            let job = &mut namespace.jobs[index];
            let ready = job.workers.iter().filter(|&&created| now >= created + STARTUP).count() as u32;
            let (tasks, progress) = (job.tasks(), f64::from(job.done) / f64::from(job.work));
            let running = ready.min(tasks);
            job.started = job.started.or((running > 0).then_some(now));
            let load = Load {
                waiting: tasks - running,
                unfinished: tasks,
                slots: job.started.map(|_| 1),
                progress,
                startup: Time::from_secs(STARTUP),
            };
            job.ramp.observe(&job.bounds, &load, Time::from_secs(now));
            job.done += running;
            for limit in 0..2 {
                busy[limit] += job.cost[limit] * Millis::from(running);
                wanted[limit] += job.cost[limit] * Millis::from(tasks.min(job.bounds.max));
            }
            if job.pool != 2 {
                longest_fair_wait = longest_fair_wait.max(job.started.unwrap_or(now) - job.arrives);
            }
            if job.done == job.work {
                let all = job.workers.len() as u32;
                namespace.release(index, all);
            }
        }
        namespace.jobs.retain(|job| job.done < job.work);
        // While there is more work than the quota could hold: the working share of its scarcest resource.
        if (0..2).any(|limit| wanted[limit] > QUOTA[limit]) {
            busy_shares.push(
                (0..2)
                    .map(|limit| busy[limit] as f64 / QUOTA[limit] as f64)
                    .fold(0.0, f64::max),
            );
        }
        for allotment in namespace.share() {
            (created, drained) = (created + allotment.create, drained + allotment.drain);
        }
        peak = peak.max(namespace.jobs.iter().map(|job| job.workers.len()).sum());
        if now % 50 == 25 {
            namespace.clone().assert_settles();
        }
    }
    let busy = busy_shares.iter().sum::<f64>() / busy_shares.len() as f64;
    println!(
        "{} s; peak {peak} workers; {:.1}% of the quota busy over the {} s in which work waited; {created} created, {drained} drained; \
         longest wait in a Fair pool {longest_fair_wait} s",
        namespace.now,
        100.0 * busy,
        busy_shares.len()
    );
    assert!(peak == 1000 && longest_fair_wait <= 30 && busy >= 0.85);
}
