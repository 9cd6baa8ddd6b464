//! Creates or updates rlctl's single comment on a pull request.

use crate::{Body, Comment, Error, Forge, Pull, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Posted {
    pub id: u64,
    pub url: String,
}

/// Sets rlctl's comment on `pull` to `body`. Safe to repeat, however an earlier call ended.
///
/// The comment must have both the marker and the token's account as its author, because a token
/// with write access can also edit other people's comments. If the account is unknown, the comment
/// is found by `known`, the id of an earlier post.
pub fn post(forge: &dyn Forge, pull: &Pull, body: &Body, known: Option<u64>) -> Result<Posted> {
    let viewer = forge.viewer()?;
    // Forges trim a body, and their editors turn its line ends into CRLF.
    let is_current =
        |comment: &Comment| comment.body.replace("\r\n", "\n").trim() == body.as_str().trim();
    let mut tries = 0;
    let mut newest_before = None;
    loop {
        tries += 1;
        let marked = forge.marked(pull, body.marker())?;
        let newest = *newest_before.get_or_insert(marked.iter().map(|comment| comment.id).max());
        let is_ours = |comment: &Comment| match viewer {
            Some(_) => comment.author == viewer,
            None => Some(comment.id) == known || (Some(comment.id) > newest && is_current(comment)),
        };
        let ours = marked.iter().find(|comment| is_ours(comment)).cloned();
        let replacing = ours.as_ref().map(|comment| comment.id);
        let written =
            ours.filter(is_current).map_or_else(|| forge.write(pull, replacing, body), Ok);
        match written {
            Ok(written) => {
                let Comment { id, url, .. } = match viewer {
                    Some(_) => written,
                    None => keep_first(forge, pull, body, written, &marked)?,
                };
                return Ok(Posted { id, url });
            }
            // The next listing shows whether the write was stored, or the comment deleted.
            Err(Error::NotFound { .. }) if replacing.is_some() && forge.back_off(tries) => {}
            Err(error) if error.is_transient() && forge.back_off(tries) => {}
            Err(error) => return Err(error),
        }
    }
}

/// Removes duplicates when the token's account is known only as the author of `written`. If that
/// account already had a comment, the oldest one gets `body` and the others are deleted.
fn keep_first(
    forge: &dyn Forge,
    pull: &Pull,
    body: &Body,
    written: Comment,
    marked: &[Comment],
) -> Result<Comment> {
    let is_earlier = |comment: &&Comment| {
        comment.author.is_some() && comment.author == written.author && comment.id < written.id
    };
    let mut earlier = marked.iter().filter(is_earlier);
    let Some(first) = earlier.next() else { return Ok(written) };
    let kept = forge.write(pull, Some(first.id), body)?;
    earlier.chain([&written]).try_for_each(|extra| forge.delete(pull, extra.id))?;
    Ok(kept)
}
