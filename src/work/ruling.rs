//! What a person may say of a finding: the owner, or a `sender` whom the owner allows.

use crate::error::{Error, Result};
use crate::life::{Event, State};
use crate::store::Store;
use crate::text;

pub async fn rule(
    store: &Store,
    id: i64,
    state: State,
    reason: &str,
    sender: Option<&str>,
) -> Result<()> {
    let (stored, reason) = (store.finding(id).await?, text::one_line(reason));
    if reason.is_empty() {
        return Err(Error::input("the reason is empty"));
    }
    if state == State::Open && stored.life.state == state {
        return Err(Error::input(format!("finding {id} is open already")));
    }
    let event = Event::Moved { state, reason, by_owner: true, sender: sender.map(str::to_owned) };
    if stored.history.last().is_none_or(|last| last.1 != event) {
        store.add_event(id, &event).await?;
    }
    Ok(())
}

pub async fn rule_duplicate(store: &Store, id: i64, of: i64, sender: Option<&str>) -> Result<()> {
    if id == of || store.finding(of).await?.life.state == State::Duplicate {
        return Err(Error::input(format!("finding {of} would be a duplicate itself")));
    }
    rule(store, id, State::Duplicate, &format!("of finding {of}"), sender).await
}
