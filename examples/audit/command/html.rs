//! The report as one page, which loads nothing and runs nothing.

use tool_attention::audit::Advice;

use super::outline::{Bar, Block, CacheBar, Column, grouped, printable, share};

/// A longer table or listing starts folded.
const OPEN_ROWS: usize = 25;

pub fn page(blocks: &[Block]) -> String {
    let body: String = blocks.iter().map(block).collect();
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Tool audit</title>
<style>
{}</style>
<main>
<h1>Tool audit</h1>
{body}</main>
</html>
"#,
        include_str!("page.css")
    )
}

fn block(block: &Block) -> String {
    match block {
        Block::Part(title) => format!("<h2>{title}</h2>\n"),
        Block::Heading(title) => format!("<h3>{}</h3>\n", escape(title)),
        Block::Paragraph(text) => format!("<p>{}</p>\n", escape(text)),
        Block::Warning(text) => format!("<p class=\"warning\"><b>Warning:</b> {}</p>\n", escape(text)),
        Block::Table { rows, .. } if rows.is_empty() => String::new(),
        Block::Table { columns, rows } => folded(rows.len(), "rows", table(columns, rows)),
        Block::Chart { bars, .. } if bars.is_empty() => String::new(),
        Block::Chart { title, bars } => chart(title, bars),
        Block::CacheChart { title, bars } => cache_chart(title, bars),
        Block::Code(code) => {
            let lines: Vec<_> = code.lines().map(escape).collect();
            folded(lines.len(), "lines", format!("<pre>{}</pre>\n", lines.join("\n")))
        }
    }
}

fn folded(length: usize, unit: &str, html: String) -> String {
    if length <= OPEN_ROWS {
        html
    } else {
        format!("<details><summary>{length} {unit}</summary>{html}</details>\n")
    }
}

fn table(columns: &[Column], rows: &[Vec<String>]) -> String {
    let cell = |tag: &str, column: &Column, text: &str| {
        let class = if matches!(column, Column::Number(_)) { " class=\"number\"" } else { "" };
        format!("<{tag}{class}>{}</{tag}>", escape(text))
    };
    let title = |column @ (Column::Text(title) | Column::Number(title)): &Column| cell("th", column, title);
    let row = |row: &Vec<String>| {
        let cells: String = columns.iter().zip(row).map(|(column, text)| cell("td", column, text)).collect();
        format!("<tr>{cells}</tr>\n")
    };
    let (head, body): (String, String) =
        (columns.iter().map(title).collect(), rows.iter().map(row).collect());
    format!("<div class=\"scroll\"><table>\n<tr>{head}</tr>\n{body}</table></div>\n")
}

fn chart(title: &str, bars: &[Bar]) -> String {
    let most = bars.iter().map(|bar| bar.value).max().unwrap_or(1) as f64;
    let bar = |bar: &Bar| {
        let colour = match bar.advice {
            Advice::RemoveFirst => "red",
            Advice::Remove => "orange",
            Advice::Confirm => "blue",
            Advice::Allow => "green",
            _ => "grey",
        };
        format!(
            "<span>{}</span><span class=\"number\">{}</span><i class=\"{colour}\" title=\"{}\" style=\"width:{:.1}%\"></i>\n",
            escape(&bar.label),
            grouped(bar.value),
            bar.advice,
            100.0 * bar.value as f64 / most,
        )
    };
    let bars: String = bars.iter().map(bar).collect();
    format!("<figure><figcaption>{title}</figcaption><div class=\"bars\">\n{bars}</div></figure>\n")
}

fn cache_chart(title: &str, bars: &[CacheBar]) -> String {
    let most = bars.iter().map(|bar| bar.expected).max().unwrap_or(0).max(1) as f64;
    let part = |colour: &str, tokens: u64| match tokens {
        0 => String::new(),
        _ => format!(
            "<i class=\"{colour}\" title=\"{} tokens\" style=\"width:{:.1}%\"></i>",
            grouped(tokens),
            100.0 * tokens as f64 / most
        ),
    };
    let bar = |bar: &CacheBar| {
        format!(
            "<span>{}</span><span class=\"number\">{} short</span><span class=\"stack\">{}{}</span>\n",
            escape(&bar.label),
            share(bar.shortfall, bar.expected),
            part("blue", bar.expected.saturating_sub(bar.shortfall)),
            part("red", bar.shortfall),
        )
    };
    let key = r#"<p class="key"><i class="blue"></i> expected and reported <i class="red"></i> expected and not reported</p>"#;
    let (title, bars): (_, String) = (escape(title), bars.iter().map(bar).collect());
    format!(
        "<figure><figcaption>{title}</figcaption>{key}<div class=\"bars cache\">\n{bars}</div></figure>\n"
    )
}

/// For text between tags. No attribute holds text from outside.
fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
