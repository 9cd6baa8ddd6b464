//! Totals over many loops. SQL groups them by quarter of an hour, since a day begins on one in every
//! time zone. Those sums are then added up by day, repository and agent.

use std::collections::BTreeMap;

use rlctl_engine::{Cost, FindingStatus, Time};
use rlctl_protocol::{Figures, Report, SourceFigures, SourceKind, parts};
use rusqlite::{Connection, Row, Transaction, TransactionBehavior};

use crate::column::{RowExt, SqlResult, all};
use crate::{Result, Store, wire};

const LOOPS: &str = "SELECT created_at / 900 * 900 AS time, repo, outcome,
        count(*) AS loops, sum(round) AS rounds
    FROM loops WHERE created_at >= ? GROUP BY 1, 2, 3";

const AGENTS_LOOPS: &str = "SELECT agent, outcome, count(*) AS loops, sum(rounds) AS rounds
    FROM (SELECT agent, outcome, count(DISTINCT runs.round) AS rounds
          FROM loops INDEXED BY loops_by_start CROSS JOIN runs ON loop_id = id
          WHERE created_at >= ? AND agent IS NOT NULL GROUP BY id, agent)
    GROUP BY 1, 2";

const COSTS: &str = "SELECT runs.ended_at / 900 * 900 AS time, repo, agent,
        coalesce(sum(runs.cost), 0) AS cost, max(runs.estimated) AS estimated
    FROM runs JOIN loops ON id = loop_id
    WHERE runs.ended_at >= ? AND agent IS NOT NULL GROUP BY 1, 2, 3";

const FINDINGS: &str = "SELECT created_at / 900 * 900 AS time, repo, reported_by,
        sum(fate = 'fixed') AS fixed, sum(fate = 'rejected') AS rejected,
        sum(fate = 'dropped') AS dropped
    FROM (SELECT min(id), created_at, repo, reported_by,
              iif(status IN ('fixed', 'rejected'), status, 'dropped') AS fate
          FROM loops INDEXED BY loops_by_start CROSS JOIN findings ON findings.loop_id = id
          WHERE created_at >= ?1 AND (status IN ('fixed', 'rejected') OR was_dropped)
          GROUP BY ledger_id, number, fate)
    GROUP BY 1, 2, 3";

/// Each finding's latest state, with the reviewers of every loop that met it. With max(), SQLite
/// takes the other columns from the row that has it.
const SOURCES: &str = "SELECT max(written), status, sources,
        json_group_array(json(reported_by)) AS reviewers
    FROM loops INDEXED BY loops_by_start CROSS JOIN findings ON findings.loop_id = id
    WHERE created_at >= ? AND kind = 'fix' GROUP BY ledger_id, number";

#[derive(Clone, Default)]
struct Sum {
    figures: Figures,
    cost: Cost,
}

#[derive(Default)]
struct Sums {
    total: Sum,
    days: BTreeMap<Time, Sum>,
    repos: BTreeMap<Option<String>, Sum>,
    agents: BTreeMap<Option<String>, Sum>,
}

type Add = fn(&mut Sum, &Row<'_>) -> SqlResult<()>;

impl Store {
    /// `days` has the name of each day by its start.
    pub fn report(&self, days: &BTreeMap<Time, String>) -> Result<Report> {
        let db = Transaction::new_unchecked(&self.db, TransactionBehavior::Deferred)?;
        let since = days.keys().next().copied().unwrap_or(Time::MAX);
        let empty = days.keys().map(|start| (*start, Sum::default())).collect();
        let mut sums = Sums { days: empty, ..Sums::default() };

        all(&db, LOOPS, [since], |row| sums.add(row, add_loops))?;
        all(&db, AGENTS_LOOPS, [since], |row| add_loops(sums.agent(row.get("agent")?), row))?;
        all(&db, COSTS, [since], |row| {
            add_cost(sums.agent(row.get("agent")?), row)?;
            sums.add(row, add_cost)
        })?;
        all(&db, FINDINGS, [since], |row| {
            for agent in row.json::<Vec<String>>("reported_by")? {
                add_findings(sums.agent(agent), row)?;
            }
            sums.add(row, add_findings)
        })?;

        let named = |(sum, name): (Sum, &String)| sum.named(Some(name.clone()));
        let report = parts::Report {
            total: sums.total.named(None),
            days: sums.days.into_values().zip(days.values()).map(named).collect(),
            repos: costliest_first(sums.repos),
            agents: costliest_first(sums.agents),
            sources: by_source(&db, since)?,
        };
        Ok(report.into())
    }
}

impl Sums {
    /// Adds a row to the total, and to the row's day and repository.
    fn add(&mut self, row: &Row<'_>, add: Add) -> SqlResult<()> {
        add(&mut self.total, row)?;
        add(self.repos.entry(row.get("repo")?).or_default(), row)?;
        let day = self.days.range_mut(..=row.get::<_, Time>("time")?).next_back();
        day.map_or(Ok(()), |(_, sum)| add(sum, row))
    }

    fn agent(&mut self, name: String) -> &mut Sum {
        self.agents.entry(Some(name)).or_default()
    }
}

impl Sum {
    fn named(self, name: Option<String>) -> Figures {
        let mut figures = self.figures;
        figures.name = name;
        figures.cost = wire::cost(self.cost);
        figures
    }
}

fn add_loops(Sum { figures, .. }: &mut Sum, row: &Row<'_>) -> SqlResult<()> {
    let loops: u32 = row.get("loops")?;
    figures.loops += loops;
    figures.rounds += row.get::<_, u32>("rounds")?;
    if let Some(outcome) = row.get("outcome")? {
        *figures.outcomes.entry(outcome).or_default() += loops;
    }
    Ok(())
}

fn add_cost(sum: &mut Sum, row: &Row<'_>) -> SqlResult<()> {
    sum.cost += row.cost()?;
    Ok(())
}

fn add_findings(Sum { figures, .. }: &mut Sum, row: &Row<'_>) -> SqlResult<()> {
    figures.fixed += row.get::<_, u32>("fixed")?;
    figures.rejected += row.get::<_, u32>("rejected")?;
    figures.dropped += row.get::<_, u32>("dropped")?;
    Ok(())
}

/// Only fix loops count, since a one-shot review has no triage.
fn by_source(db: &Connection, since: Time) -> SqlResult<Vec<SourceFigures>> {
    let mut rows: BTreeMap<(String, Option<String>), SourceFigures> = BTreeMap::new();
    all(db, SOURCES, [since], |row| {
        let status: FindingStatus = row.parse("status")?;
        let reviewers = row.json::<Vec<Vec<String>>>("reviewers")?.concat();
        let sources = wire::sources(&reviewers, row.json("sources")?).into_iter();
        let distinct: BTreeMap<_, _> =
            sources.map(|source| ((source.kind.to_string(), source.name), source.kind)).collect();
        for (key, kind) in distinct {
            let is_confirmed = is_confirmed(status, &kind);
            let name = key.1.clone();
            let empty = parts::SourceFigures { kind, name, findings: 0, confirmed: 0, rejected: 0 };
            let figures = rows.entry(key).or_insert(empty.into());
            figures.findings += 1;
            figures.confirmed += u32::from(is_confirmed);
            figures.rejected += u32::from(status == FindingStatus::Rejected);
        }
        Ok(())
    })?;
    let mut rows: Vec<_> = rows.into_values().collect();
    rows.sort_by_key(|figures| std::cmp::Reverse(figures.findings));
    Ok(rows)
}

fn is_confirmed(status: FindingStatus, reporter: &SourceKind) -> bool {
    use FindingStatus::{Deferred, Dismissed, NeedsYou, Open, Rejected, Suggestion};

    match status {
        Open | Rejected | Dismissed | NeedsYou => false,
        // A reviewer's report can become a suggestion without triage. No other can.
        Suggestion => *reporter != SourceKind::Reviewer,
        // The job failed, but not because of the change.
        Deferred => *reporter != SourceKind::Job,
        _ => true,
    }
}

fn costliest_first(sums: BTreeMap<Option<String>, Sum>) -> Vec<Figures> {
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_key(|(_, sum)| std::cmp::Reverse(sum.cost.amount));
    sums.into_iter().map(|(name, sum)| sum.named(name)).collect()
}
