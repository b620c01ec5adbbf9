//! `slowhound machines`

use serde_json::json;

use super::{Output, Session, answer};
use crate::error::Result;
use crate::lab::MACHINES;
use crate::text::table::Table;

pub async fn run(session: &Session) -> Result<Output> {
    let lab = session.lab()?;
    let (mut table, mut entries) = (Table::new(&["machine", "kind", "what it is"]), Vec::new());
    for name in MACHINES.names(&lab.root) {
        let machine = lab.machine(&name)?;
        let (about, mut entry) = match machine.facts().await {
            Ok(facts) => (facts.description.clone(), answer::machine_json(&facts)),
            Err(error) => {
                (format!("not usable: {error}"), json!({ "name": name, "problem": error.message }))
            }
        };
        table.row(&[&name, machine.kind_name(), &about]);
        entry["kind"] = json!(machine.kind_name());
        entry["nr_cpu"] = json!(machine.hardware.nr_cpu);
        entries.push(entry);
    }
    Ok(Output::new(table, json!({ "machines": entries })))
}
