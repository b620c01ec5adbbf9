//! A differential flame graph: each frame is as wide as its dearer side, and coloured by its own change.

use std::collections::BTreeMap;

use maud::{Markup, html};
use slowhound_model::costs::{CostChange, StackChange};
use slowhound_model::id::RequestId;

use super::{across, down};

const ROW: f64 = 17.0;

/// A frame with a smaller share of the largest change stays grey.
const MIN_SHARE: f64 = 0.04;

/// In instructions for each operation.
#[derive(Default)]
struct Flame {
    start: f64,
    width: f64,
    /// Of the base and of the head, with its callees and without.
    whole: [f64; 2],
    own: [f64; 2],
}

fn lay_out(stacks: &[StackChange]) -> BTreeMap<Vec<&str>, Flame> {
    let mut sorted =
        Vec::from_iter(stacks.iter().map(|it| (Vec::from_iter(it.stack.split(';')), it)));
    sorted.sort_by(|a, b| a.0.cmp(&b.0));
    let (mut flames, mut start) = (BTreeMap::<Vec<&str>, Flame>::new(), 0.0);
    for (stack, &StackChange { base, head, .. }) in sorted {
        for depth in 1..=stack.len() {
            let flame =
                flames.entry(stack[..depth].into()).or_insert(Flame { start, ..Flame::default() });
            flame.width += base.max(head);
            flame.whole = [flame.whole[0] + base, flame.whole[1] + head];
            if depth == stack.len() {
                flame.own = [base, head];
            }
        }
        start += base.max(head);
    }
    flames
}

pub fn flames(CostChange { stacks, folded, .. }: &CostChange, request: RequestId) -> Markup {
    let flames = lay_out(stacks);
    let total: f64 = stacks.iter().map(|it| it.base.max(it.head)).sum();
    let largest = stacks.iter().map(|it| (it.head - it.base).abs()).fold(0.0, f64::max);
    let depth = flames.keys().map(Vec::len).max().unwrap_or(0);
    html! {
        figure.flames {
            div tabindex="0" { svg width="100%" height=(down(ROW * depth as f64)) role="img" aria-label="A differential flame graph" {
                @for (stack, Flame { start, width, whole, own }) in &flames {
                    @let (name, share) = (stack[stack.len() - 1], (own[1] - own[0]) / largest);
                    svg x=(across(100.0 * start / total)) width=(across(100.0 * width / total)) y=(down(ROW * (depth - stack.len()) as f64)) height=(down(ROW)) {
                        title { (format!("{name}: {:.1} → {:.1}; {:.1} → {:.1} with its callees", own[0], own[1], whole[0], whole[1])) }
                        rect width="100%" height="100%" {}
                        @if share.abs() >= MIN_SHARE {
                            rect class=(if share > 0.0 { "regression" } else { "improvement" }) width="100%" height="100%" fill-opacity=(format!("{:.2}", 0.15 + 0.4 * share.abs())) {}
                        }
                        @if width / total > 0.02 { text x="3" y="12.5" { (name) } }
                    }
                }
            } }
            figcaption {
                "Callers lie below their callees. A frame is as wide as its instructions, on the side that has more. "
                "It is red where its own have grown, and green where they have shrunk. "
                @if let Some(folded) = folded { a href={ "requests/" (request) "/logs/" (folded) } { "Folded stacks" } }
            }
        }
    }
}
