//! Reads every page of a list, within limits.

use super::decode::{self, Listed};
use super::error::{Fault, RackError, RackResult};
use super::request::Request;
use super::transport::Transport;

const PAGE_SIZE: usize = 5_000;
const MAX_PAGES: usize = 1_000;
const MAX_ITEMS: usize = 100_000;
const MAX_MIB: usize = 128;

/// In order of ID, so that a rename in between cannot hide an item.
pub async fn list<T: Listed>(transport: &Transport, request: Request) -> RackResult<Vec<T>> {
    let operation = request.operation;
    // A page token stands for the rest of the query.
    let later = Request { query: Vec::new(), ..request.clone() };
    let mut next = request.query("sort_by", "id_ascending");
    let (mut all, mut bytes, mut longest, mut previous_token) = (Vec::new(), 0, 0, None);
    for _ in 0..MAX_PAGES {
        let sized = |body: &[u8]| Ok((decode::page::<T>(body)?, body.len()));
        let (page, size) = transport.send(&next.query("limit", PAGE_SIZE), sized).await?;
        // Oxide gives even the last page a token, and may cap pages below our limit without saying so.
        // Only a longer page before it proves that a short one is the last.
        let is_short = (1..longest).contains(&page.items.len());
        longest = longest.max(page.items.len());
        all.extend(page.items);
        bytes += size;
        if all.len() > MAX_ITEMS || bytes > MAX_MIB << 20 {
            break;
        }
        let Some(token) = page.next_page.filter(|_| !is_short) else { return Ok(all) };
        next = later.clone().query("page_token", &token);
        if previous_token.as_ref() == Some(&token) {
            return Err(RackError::new(Fault::BadReply, format!("Oxide {operation}: the pages never end")));
        }
        previous_token = Some(token);
    }
    let limits = format!("{MAX_PAGES} pages, {MAX_ITEMS} items or {MAX_MIB} MiB");
    Err(RackError::new(Fault::BadReply, format!("Oxide {operation}: the list is over the limit of {limits}")))
}
