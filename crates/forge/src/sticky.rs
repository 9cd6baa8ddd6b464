//! The one comment: found again, and edited in place.

use crate::{Body, Comment, Error, Forge, Pull, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Posted {
    pub id: u64,
    pub url: String,
}

/// Makes our comment on `pull` say `body`. Safe to repeat, however an earlier call ended.
///
/// Ours is the one with the marker and our author: whoever may write can edit a stranger's too.
/// `known`, the id of an earlier post, serves where the forge will not say who we are.
pub fn post(forge: &dyn Forge, pull: &Pull, body: &Body, known: Option<u64>) -> Result<Posted> {
    let viewer = forge.viewer()?;
    // Forges trim a body, and their editors turn its line ends into CRLF.
    let is_current = |it: &Comment| it.body.replace("\r\n", "\n").trim() == body.as_str().trim();
    let mut tries = 0;
    let mut newest_before = None;
    loop {
        tries += 1;
        let marked = forge.marked(pull)?;
        let newest = *newest_before.get_or_insert(marked.iter().map(|it| it.id).max());
        let is_ours = |it: &Comment| match viewer {
            Some(_) => it.author == viewer,
            None => Some(it.id) == known || (Some(it.id) > newest && is_current(it)),
        };
        let ours = marked.iter().find(|it| is_ours(it)).cloned();
        let replacing = ours.as_ref().map(|it| it.id);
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
            Err(error) if error.is_uncertain() && forge.back_off(tries) => {}
            Err(error) => return Err(error),
        }
    }
}

/// Where the forge will not say who we are, only what we have `written` names our account. If that
/// had a comment already, the older one takes the text and the others go.
fn keep_first(
    forge: &dyn Forge,
    pull: &Pull,
    body: &Body,
    written: Comment,
    marked: &[Comment],
) -> Result<Comment> {
    let is_earlier =
        |it: &&Comment| it.author.is_some() && it.author == written.author && it.id < written.id;
    let mut earlier = marked.iter().filter(is_earlier);
    let Some(first) = earlier.next() else { return Ok(written) };
    let kept = forge.write(pull, Some(first.id), body)?;
    earlier.chain([&written]).try_for_each(|extra| forge.delete(pull, extra.id))?;
    Ok(kept)
}
