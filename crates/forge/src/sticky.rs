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
    let (mut tries, mut newest_before) = (0, None);
    loop {
        tries += 1;
        let marked = forge.marked(pull)?;
        let newest = *newest_before.get_or_insert(marked.iter().map(|it| it.id).max());
        let is_ours = |it: &Comment| match viewer {
            Some(_) => it.author == viewer,
            None => Some(it.id) == known || (Some(it.id) > newest && is_current(it)),
        };
        let ours = marked.into_iter().find(is_ours);
        let replacing = ours.as_ref().map(|it| it.id);
        let written =
            ours.filter(is_current).map_or_else(|| forge.write(pull, replacing, body), Ok);
        match written {
            Ok(Comment { id, url, .. }) => return Ok(Posted { id, url }),
            // The next listing shows whether the write was stored, or the comment deleted.
            Err(Error::NotFound { .. }) if replacing.is_some() && forge.back_off(tries) => {}
            Err(error) if error.is_uncertain() && forge.back_off(tries) => {}
            Err(error) => return Err(error),
        }
    }
}
