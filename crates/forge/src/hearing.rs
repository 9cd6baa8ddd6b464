//! Decides which review comments reach an agent: those of the pull request's author, of people with
//! write access, and the first one of a thread that a listed bot opens.

use std::collections::HashMap;

use rlctl_engine::{ThreadSource, clip};

use crate::reply::fixed_marker;
use crate::report::MARKER_START;
use crate::threads::BOT_SUFFIX;
use crate::{Forge, Pull, Result, Thread, ThreadComment};

const MAX_COMMENT_CHARS: usize = 8000;
/// The first comment of a thread is kept, and this many of its latest.
const MAX_LATER_COMMENTS: usize = 5;

#[derive(Debug, Default)]
pub struct Heard {
    pub threads: Vec<HeardThread>,
    /// The author of each comment that was ignored because of who wrote it.
    pub ignored: Vec<String>,
    /// The ids of the threads that are resolved.
    pub resolved: Vec<String>,
}

/// An unresolved thread, with only the comments that count.
#[derive(Debug)]
pub struct HeardThread {
    pub source: ThreadSource,
    /// The first line of its first comment.
    pub title: String,
    pub path: Option<String>,
    pub line: Option<u32>,
    /// The commit in which `line` counts.
    pub commit: Option<String>,
    /// rlctl has replied to its last comment that it is fixed, perhaps from another machine.
    pub is_fixed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Speaker {
    /// The author, or someone with write access.
    Colleague,
    ListedBot,
    OtherBot,
    Stranger,
}

/// Finds out who wrote a comment, and asks the forge once for each account.
pub(crate) struct Speakers<'a> {
    forge: &'a dyn Forge,
    pull: &'a Pull,
    bots: &'a [String],
    known: HashMap<String, Speaker>,
}

/// Reads the unresolved threads of `pull`. `bots` has the names of the bots that are heard.
pub fn hear(forge: &dyn Forge, pull: &Pull, bots: &[String]) -> Result<Heard> {
    let mut speakers = Speakers::new(forge, pull, bots);
    let mut heard = Heard::default();
    for thread in forge.threads(pull)? {
        if thread.is_resolved {
            heard.resolved.push(thread.id);
        } else {
            heard.threads.extend(speakers.hear(thread, &mut heard.ignored)?);
        }
    }
    Ok(heard)
}

impl<'a> Speakers<'a> {
    pub fn new(forge: &'a dyn Forge, pull: &'a Pull, bots: &'a [String]) -> Self {
        Self { forge, pull, bots, known: HashMap::new() }
    }

    /// Whether the thread has a comment by rlctl that starts with one of `markers`. Any member or
    /// bot of the project may have run rlctl, but a stranger's copy of a marker does not count.
    pub fn has_marked(&mut self, thread: &Thread, markers: &[String]) -> Result<bool> {
        for comment in &thread.comments {
            let is_marked = markers.iter().any(|marker| comment.body.starts_with(marker));
            if is_marked && (comment.is_own || self.speaker(comment)? != Speaker::Stranger) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a colleague has written in the thread since the comment with the id `last_read`.
    pub fn has_person_since(&mut self, thread: &Thread, last_read: u64) -> Result<bool> {
        for comment in thread.comments.iter().filter(|comment| comment.id > last_read) {
            if !is_by_rlctl(comment) && self.speaker(comment)? == Speaker::Colleague {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn hear(&mut self, thread: Thread, ignored: &mut Vec<String>) -> Result<Option<HeardThread>> {
        let Some((first, replies)) = thread.comments.split_first() else { return Ok(None) };
        let opener = self.speaker(first)?;
        let is_heard = matches!(opener, Speaker::Colleague | Speaker::ListedBot);
        // A finding that rlctl posted matters again only if a person answers it.
        let is_rlctls = is_by_rlctl(first) && (first.is_own || is_heard);
        if first.is_hidden {
            return Ok(None);
        }
        if !is_rlctls && !is_heard {
            // The replies to it would make no sense without it.
            ignored.push(login(first));
            return Ok(None);
        }
        let mut later = Vec::new();
        for reply in replies.iter().filter(|reply| !reply.is_hidden && !is_by_rlctl(reply)) {
            match self.speaker(reply)? {
                Speaker::Colleague => later.push(reply),
                Speaker::Stranger => ignored.push(login(reply)),
                // Two programs could answer each other for ever.
                Speaker::ListedBot | Speaker::OtherBot => {}
            }
        }
        if is_rlctls && later.is_empty() {
            return Ok(None);
        }

        let last_comment = later.last().map_or(first.id, |last| last.id);
        let shown = [&[first], &later[later.len().saturating_sub(MAX_LATER_COMMENTS)..]].concat();
        let quote = |comment: &&ThreadComment| {
            format!("{} wrote:\n{}", login(comment), clip(comment.body.trim(), MAX_COMMENT_CHARS))
        };
        let mut lines = first.body.lines().map(str::trim);
        let title = lines.find(|line| !line.is_empty() && !line.starts_with("<!--"));
        Ok(Some(HeardThread {
            source: ThreadSource {
                id: thread.id.clone(),
                url: first.url.clone(),
                author: login(first),
                has_person: opener == Speaker::Colleague || !later.is_empty(),
                last_comment,
                text: shown.iter().map(quote).collect::<Vec<_>>().join("\n\n"),
            },
            title: title.unwrap_or("A review comment").into(),
            is_fixed: self.has_marked(&thread, &[fixed_marker(last_comment)])?,
            path: thread.path,
            line: thread.line,
            commit: thread.commit,
        }))
    }

    fn speaker(&mut self, comment: &ThreadComment) -> Result<Speaker> {
        let Some(account) = &comment.author else { return Ok(Speaker::Stranger) };
        if let Some(speaker) = self.known.get(&account.login) {
            return Ok(*speaker);
        }
        let standing = self.forge.standing(self.pull, account)?;
        let is_author = self.pull.author.as_ref() == Some(&account.login);
        let is_listed = self.bots.iter().any(|name| is_same_name(name, &account.login));
        let speaker = match (standing.is_bot, standing.can_write || is_author) {
            (true, _) if is_listed || is_author => Speaker::ListedBot,
            (true, _) => Speaker::OtherBot,
            // Some bots have an ordinary account. Without write access, that may be a stranger's
            // who has taken the name.
            (false, true) if is_listed => Speaker::ListedBot,
            (false, true) => Speaker::Colleague,
            (false, false) => Speaker::Stranger,
        };
        self.known.insert(account.login.clone(), speaker);
        Ok(speaker)
    }
}

fn is_by_rlctl(comment: &ThreadComment) -> bool {
    comment.body.starts_with(MARKER_START)
}

fn login(comment: &ThreadComment) -> String {
    comment.author.as_ref().map_or("a deleted account".into(), |account| account.login.clone())
}

/// Users write a bot's name as the forge shows it: with or without `@` and `[bot]`.
fn is_same_name(listed: &str, login: &str) -> bool {
    let plain =
        |name: &str| name.trim_start_matches('@').trim_end_matches(BOT_SUFFIX).to_lowercase();
    plain(listed) == plain(login)
}
