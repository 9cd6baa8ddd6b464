//! Many loops and many clients at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rlctl_client::protocol::{FixOptions, Home, Outcome, method};
use rlctl_client::{Client, Connector};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::Row;
use crate::gauge::{ms, peak_mb, percentile};
use crate::scene::{Scene, Shape};

const LOOPS: usize = 200;
const SUBSCRIBERS: usize = 20;
const PATIENCE: Duration = Duration::from_secs(600);

pub fn two_hundred() -> Vec<Row> {
    let scene = Scene::new(Shape { bugs: 1, ..Shape::SMALL });
    scene.converge();
    for number in 0..LOOPS {
        scene.git(&["branch", &format!("feat-{number}")]);
    }
    let connector = Connector::new(Home::from_env(&scene.env).unwrap());
    let is_over = Arc::new(AtomicBool::new(false));
    // On a thread of its own, so that it times the daemon and not this process's other work.
    let asker = std::thread::spawn({
        let (connector, is_over) = (connector.clone(), is_over.clone());
        move || block_on(keep_asking(connector, is_over))
    });
    let began = Instant::now();
    let lost = block_on(async { timeout(PATIENCE, run_all(&scene, &connector)).await })
        .expect("every loop to end");
    let took = began.elapsed();
    is_over.store(true, Ordering::Relaxed);

    let samples = asker.join().unwrap();
    let (worst, p99) = (*samples.iter().max().unwrap(), percentile(samples, 99));
    let peak = peak_mb(scene.daemon().unwrap());
    vec![Row {
        measure: "200 loops at once, 20 subscribers",
        ours: format!("{lost} lost, {peak:.0} MB, `loop.status` p99 {}", ms(p99)),
        beside: format!(
            "all done in {:.0} s; the slowest call took {}",
            took.as_secs_f64(),
            ms(worst)
        ),
        target: "none lost, 100 MB",
        met: lost == 0 && peak < 100.0,
    }]
}

/// Returns how many loops did not converge, and how many events some subscriber missed.
async fn run_all(scene: &Scene, connector: &Connector) -> usize {
    let client = connector.connect().await.unwrap();
    let after = client.call(&method::Status::new(1)).await.unwrap().seq;
    let mut subscribers = JoinSet::new();
    for _ in 0..SUBSCRIBERS {
        subscribers.spawn(count_gaps(connector.connect().await.unwrap(), after));
    }
    let mut loops = JoinSet::new();
    for number in 0..LOOPS {
        let mut options = FixOptions::default();
        options.branch = Some(format!("feat-{number}"));
        let start = method::Start::new(scene.repo.clone(), scene.env.clone(), options);
        let client = connector.connect().await.unwrap();
        loops.spawn(
            async move { client.wait(client.call(&start).await.unwrap().id).await.unwrap() },
        );
    }
    let ended = loops.join_all().await;
    let failed = ended.iter().filter(|summary| summary.outcome != Some(Outcome::Converged));
    failed.inspect(|summary| eprintln!("{:?}", summary.reason)).count()
        + subscribers.join_all().await.into_iter().sum::<usize>()
}

async fn count_gaps(client: Client, mut last: u64) -> usize {
    let (mut events, mut ended, mut gaps) = (client.events(None, last), 0, 0);
    while ended < LOOPS {
        let event = events.next().await.unwrap().unwrap();
        gaps += usize::from(event.seq != last + 1);
        ended += usize::from(event.is_last());
        last = event.seq;
    }
    gaps
}

async fn keep_asking(connector: Connector, is_over: Arc<AtomicBool>) -> Vec<Duration> {
    let (client, mut samples) = (connector.connect().await.unwrap(), Vec::new());
    let mut newest = 1;
    while !is_over.load(Ordering::Relaxed) {
        // Each loop in turn, as far as they exist yet.
        let began = Instant::now();
        let found = client.call(&method::Status::new(newest)).await.is_ok();
        samples.extend(found.then(|| began.elapsed()));
        newest = if found { newest + 1 } else { 1 };
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    samples
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}
