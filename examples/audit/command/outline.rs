//! What the report says, apart from whether it is shown as text or as a page.

use std::cmp::Reverse;

use tool_attention::audit::{
    Addition, Advice, DEFAULT_ROLE, Finding, Removal, RoleReport, RuleCounts, ToolReport,
};
use tool_attention::gate::Risk;

use super::Findings;

const BARS: usize = 10;
const ADVICE_ORDER: [Advice; 7] = [
    Advice::RemoveFirst,
    Advice::Remove,
    Advice::Confirm,
    Advice::Allow,
    Advice::Keep,
    Advice::NoData,
    Advice::NotGranted,
];

pub enum Block {
    Part(&'static str),
    Heading(String),
    Paragraph(String),
    Warning(String),
    Table { columns: &'static [Column], rows: Vec<Vec<String>> },
    Chart { title: &'static str, bars: Vec<Bar> },
    CacheChart { title: String, bars: Vec<CacheBar> },
    Code(String),
}

pub enum Column {
    Text(&'static str),
    Number(&'static str),
}

pub struct Bar {
    pub label: String,
    pub value: u64,
    pub advice: Advice,
}

/// The cache hits that were expected, in tokens, and how many of them the provider did not report.
pub struct CacheBar {
    pub label: String,
    pub expected: u64,
    pub shortfall: u64,
}

use Block::{Heading, Paragraph, Part};
use Column::{Number, Text};

pub fn of(findings: &Findings) -> Vec<Block> {
    let Findings { report, lint, .. } = findings;
    let tools = count(report.tools.len() as u64, "tool");
    let mut blocks = vec![Paragraph(match report.window {
        Some(window) => format!(
            "{tools}, and {} in a window of {}. Outside it: {}.",
            count(window.events, "event"),
            count(window.days.into(), "day"),
            grouped(window.events_outside),
        ),
        None => format!("{tools} and no events, so there is no advice on what to remove."),
    })];
    blocks.extend(report.warnings.iter().cloned().map(Block::Warning));

    super::bill::outline(&findings.bill, &mut blocks);

    blocks.push(Part("Able to do too much"));
    report.roles.iter().for_each(|role| privilege(role, &mut blocks));
    let cure =
        "The gate cannot see what these do. Mark them irreversible, or replace them with narrow tools.";
    list("General tools", cure, &lint.general_tools, &mut blocks);
    if report.roles.iter().flat_map(|role| &role.tools).any(|tool| tool.advice.is_removal()) {
        blocks.push(Heading("The smaller policy".into()));
        if matches!(report.roles.as_slice(), [role] if role.name == DEFAULT_ROLE) {
            blocks.push(Paragraph(format!("Under it, an agent needs the role `{DEFAULT_ROLE}`.")));
        }
        blocks.push(Block::Code(serde_json::to_string_pretty(&report.smaller_policy).unwrap_or_default()));
    }
    findings.removals.iter().for_each(|experiment| removal(experiment, &mut blocks));

    blocks.push(Part("Offered too many alike"));
    report.roles.iter().filter(|role| role.requests > 0).for_each(|role| offering(role, &mut blocks));
    report.roles.iter().for_each(|role| signatures(role, &mut blocks));
    blocks.push(Heading(format!("Overlapping pairs: {}", lint.overlaps.len())));
    let pairs = lint.overlaps.iter().map(|pair| row([&pair.tools[0], &pair.tools[1], &pair.reason]));
    let cure = "Merge them, grant only one, or say in each description when to use the other.";
    table(cure, &[Text("tool"), Text("and"), Text("why")], pairs, &mut blocks);
    let cure = "Say what the tool returns, and when to use it.";
    list("Missing or thin descriptions", cure, &lint.thin_descriptions, &mut blocks);
    let cure = "Each load pays for all of it. Split the tool, or drop parameters that no call uses.";
    list("Outsized schemas", cure, &lint.outsized_schemas, &mut blocks);
    findings.additions.iter().for_each(|experiment| addition(experiment, &mut blocks));
    blocks
}

fn privilege(role: &RoleReport, blocks: &mut Vec<Block>) {
    let with = |advice| role.tools.iter().filter(move |tool| tool.advice == advice);
    let granted = count((role.tools.len() - with(Advice::NotGranted).count()) as u64, "tool");
    blocks.push(Heading(format!("Role {}", role.name)));
    if role.tools.iter().all(|tool| tool.advice == Advice::NoData) {
        let with_risk = |risk| role.tools.iter().filter(|tool| tool.risk == risk).count();
        let (irreversible, unknown) = (with_risk(Risk::Irreversible), with_risk(Risk::Unknown));
        blocks.push(Paragraph(format!(
            "Granted {granted}: {irreversible} irreversible, {unknown} of unknown risk."
        )));
        return;
    }
    let calls = count(role.tools.iter().map(|tool| tool.counts.calls).sum(), "call");
    let used = role.tools.iter().filter(|tool| tool.counts.calls > 0).count();
    let removed = role.tools.iter().filter(|tool| tool.advice.is_removal()).count();
    blocks.push(Paragraph(format!(
        "Granted {granted}. Used {used}, in {calls}, and can do without {removed}."
    )));
    if role.tools.iter().any(|tool| tool.risk == Risk::Unknown) {
        let note =
            "Unknown risk counts as irreversible. State it in the policy, or trust the server's annotations.";
        blocks.push(Paragraph(note.into()));
    }
    let bar = |advice: Advice| Bar { label: advice.to_string(), value: with(advice).count() as u64, advice };
    let bars = ADVICE_ORDER.into_iter().map(bar).filter(|bar| bar.value > 0).collect();
    blocks.push(Block::Chart { title: "Tools by advice", bars });
    blocks.push(Block::Chart { title: "Most called", bars: top(role, |tool| tool.counts.calls) });

    let mut tools: Vec<_> = role.tools.iter().collect();
    tools.sort_by_key(|tool| {
        let urgency = ADVICE_ORDER.iter().position(|advice| *advice == tool.advice);
        (urgency, Reverse(tool.counts.calls), tool.risk == Risk::Unknown)
    });
    let (unused, others): (Vec<_>, Vec<_>) = tools.into_iter().partition(|tool| tool.advice.is_removal());
    let rows = others.iter().filter(|tool| tool.advice != Advice::NotGranted).map(|tool| {
        let counts = tool.counts;
        let malformed = share(counts.malformed, counts.calls);
        row([&tool.id, &tool.advice, &risk(tool), &counts.calls, &malformed, &counts.failed, &counts.denied])
    });
    let columns = &[
        Text("tool"),
        Text("advice"),
        Text("risk"),
        Number("calls"),
        Number("malformed"),
        Number("failed"),
        Number("denied"),
    ];
    table("To keep:", columns, rows, blocks);
    let rows = unused.iter().map(|tool| row([&tool.id, &tool.advice, &risk(tool)]));
    table(
        "To remove, as they were never called:",
        &[Text("tool"), Text("advice"), Text("risk")],
        rows,
        blocks,
    );
    let attempts = role.tools.iter().filter(|tool| tool.counts.out_of_scope > 0);
    let rows = attempts.map(|tool| row([&tool.id, &tool.counts.out_of_scope]));
    table("Tried out of scope, and refused:", &[Text("tool"), Number("attempts")], rows, blocks);
    rules(role, blocks);
}

fn rules(role: &RoleReport, blocks: &mut Vec<Block>) {
    let mut rules: Vec<_> = role.rules.iter().collect();
    rules.sort_by_key(|(_, counts)| Reverse(counts.refused + counts.asked));
    let rows = rules.iter().map(|(name, counts)| {
        let RuleCounts { refused, asked, approved, denied, remembered, waived, .. } = counts;
        row([name, refused, asked, approved, denied, remembered, waived])
    });
    let columns = &[
        Text("rule"),
        Number("refused"),
        Number("asked"),
        Number("approved"),
        Number("denied"),
        Number("remembered"),
        Number("waived"),
    ];
    table("Refusals and confirmations by rule:", columns, rows, blocks);
    for (name, counts) in rules.iter().filter(|(_, counts)| counts.errors > 0) {
        blocks.push(Block::Warning(format!(
            "the check `{name}` failed, which refused {}",
            count(counts.errors, "call")
        )));
    }
}

fn offering(role: &RoleReport, blocks: &mut Vec<Block>) {
    blocks.push(Heading(format!("Tokens of role {}", role.name)));
    blocks.push(Paragraph(format!(
        "{} carried an estimated {}. {} of them ({}) defined tools that were never called.",
        count(role.requests, "request"),
        count(role.tool_tokens, "tool token"),
        grouped(role.unused_tokens),
        share(role.unused_tokens, role.tool_tokens),
    )));
    let bars = top(role, |tool| if tool.counts.calls == 0 { tool.counts.tokens } else { 0 });
    blocks.push(Block::Chart { title: "Most tokens without a call", bars });
    if let Some(shadow) = role.shadow {
        blocks.push(Paragraph(format!(
            "In shadow mode, the gate would have sent {} of the tool tokens, and missed {} of {} ({}).",
            share(shadow.gated_tokens, shadow.tool_tokens),
            grouped(shadow.missed),
            count(shadow.calls, "call"),
            share(shadow.missed, shadow.calls),
        )));
        blocks.push(Block::Chart { title: "Most missed", bars: top(role, |tool| tool.counts.missed) });
    }
}

fn signatures(role: &RoleReport, blocks: &mut Vec<Block>) {
    let mut tools: Vec<_> = role.tools.iter().filter(|tool| tool.counts.signature_calls > 0).collect();
    if !tools.is_empty() {
        blocks.push(Heading(format!("Calls from a signature by role {}", role.name)));
    }
    tools.sort_by_key(|tool| Reverse(tool.counts.signature_refused + tool.counts.signature_failed));
    let rows = tools.iter().map(|ToolReport { id, counts, .. }| {
        let (calls, others) = (counts.signature_calls, counts.calls.saturating_sub(counts.signature_calls));
        row([
            id,
            &calls,
            &share(counts.signature_refused, calls),
            &share(counts.signature_failed, calls),
            &others,
            &share(counts.malformed - counts.signature_refused, others),
            &share(counts.failed - counts.signature_failed, others),
        ])
    });
    let columns = &[
        Text("tool"),
        Number("from signature"),
        Number("refused"),
        Number("failed"),
        Number("from definition"),
        Number("refused"),
        Number("failed"),
    ];
    let lead = "Mark a tool `read_first` if these do worse than calls from its definition:";
    table(lead, columns, rows, blocks);
}

fn removal(experiment: &Removal, blocks: &mut Vec<Block>) {
    blocks.push(Heading(format!("Removal experiment for role {}", experiment.role)));
    let (broken, tasks) = (experiment.broken.len(), count(experiment.tasks as u64, "task"));
    blocks
        .push(Paragraph(format!("Of {tasks} that the role can do now, the smaller policy breaks {broken}.")));
    let rows = experiment.broken.iter().map(|task| row([&task.task, &joined(&task.missing)]));
    blocks.push(Block::Table { columns: &[Text("task"), Text("lacks")], rows: rows.collect() });
}

fn addition(experiment: &Addition, blocks: &mut Vec<Block>) {
    blocks.push(Heading(format!("Proposed tool {}", experiment.tool)));
    blocks.push(Paragraph(match experiment.needed_by.as_slice() {
        [] => "No task needs it.".into(),
        tasks => format!("Needed by {}: {}.", count(tasks.len() as u64, "task"), joined(tasks)),
    }));
    let turns = count(experiment.intrusions as u64, "turn");
    blocks.push(Paragraph(format!("It ranks among the best ten, unneeded, in {turns}.")));
    let rows =
        experiment.displaced.iter().map(|other| row([&other.tool, &other.outranked, &other.pushed_out]));
    let columns = &[Text("tool"), Number("turns outranked"), Number("pushed out")];
    table("There it displaces tools that are needed:", columns, rows, blocks);
}

fn list(title: &str, cure: &str, findings: &[Finding], blocks: &mut Vec<Block>) {
    blocks.push(Heading(format!("{title}: {}", findings.len())));
    let rows = findings.iter().map(|finding| row([&finding.tool, &finding.reason]));
    table(cure, &[Text("tool"), Text("why")], rows, blocks);
}

fn table(
    lead: &str,
    columns: &'static [Column],
    rows: impl Iterator<Item = Vec<String>>,
    blocks: &mut Vec<Block>,
) {
    let rows: Vec<_> = rows.collect();
    if !rows.is_empty() {
        blocks.extend([Paragraph(lead.into()), Block::Table { columns, rows }]);
    }
}

fn top(role: &RoleReport, value: impl Fn(&ToolReport) -> u64) -> Vec<Bar> {
    let mut tools: Vec<_> = role.tools.iter().filter(|tool| value(tool) > 0).collect();
    tools.sort_by_key(|tool| Reverse(value(tool)));
    let bar = |tool: &ToolReport| Bar { label: tool.id.to_string(), value: value(tool), advice: tool.advice };
    tools.into_iter().take(BARS).map(bar).collect()
}

pub fn row<const N: usize>(cells: [&dyn ToString; N]) -> Vec<String> {
    cells.iter().map(|cell| cell.to_string()).collect()
}

fn risk(tool: &ToolReport) -> &'static str {
    match tool.risk {
        Risk::ReadOnly => "read-only",
        Risk::Reversible => "reversible",
        Risk::Irreversible => "irreversible",
        _ => "unknown",
    }
}

fn joined(items: &[impl AsRef<str>]) -> String {
    items.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", ")
}

pub fn share(part: u64, whole: u64) -> String {
    if whole == 0 { "-".into() } else { format!("{:.0}%", 100.0 * part as f64 / whole as f64) }
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub fn grouped(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped(number / 1000), number % 1000)
    }
}

/// Others' text with the characters spelt out that would steer a terminal or reorder a line.
pub fn printable(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}
