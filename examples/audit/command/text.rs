//! The report for a terminal.

use super::outline::{Bar, Block, CacheBar, Column, grouped, printable, share};

const BAR_WIDTH: f64 = 30.0;
const BAR_COLUMNS: &[Column] = &[Column::Text(""), Column::Number(""), Column::Text("")];
/// A longer cell pushes its own row out, and leaves the others alone.
const COLUMN_WIDTH: usize = 60;

pub fn page(blocks: &[Block]) -> String {
    let shown = blocks.iter().map(|block| match block {
        Block::Part(title) => format!("\n{}\n{}\n", title.to_uppercase(), "=".repeat(title.len())),
        Block::Heading(title) => format!("## {}\n", printable(title)),
        Block::Paragraph(text) => format!("{}\n", printable(text)),
        Block::Warning(text) => format!("warning: {}\n", printable(text)),
        Block::Table { rows, .. } if rows.is_empty() => String::new(),
        Block::Table { columns, rows } => {
            let titles =
                columns.iter().map(|(Column::Text(title) | Column::Number(title))| title.to_string());
            aligned(columns, &[&[titles.collect()], rows.as_slice()].concat())
        }
        Block::Chart { bars, .. } if bars.is_empty() => String::new(),
        Block::Chart { title, bars } => format!("{title}:\n{}", chart(bars)),
        Block::CacheChart { title, bars } => {
            format!("{} (# reported, . not reported):\n{}", printable(title), cache_chart(bars))
        }
        Block::Code(code) => code.lines().map(|line| format!("  {}\n", printable(line))).collect(),
    });
    shown.filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n")
}

fn chart(bars: &[Bar]) -> String {
    let most = bars.iter().map(|bar| bar.value).max().unwrap_or(1) as f64;
    let row = |bar: &Bar| {
        let length = (BAR_WIDTH * bar.value as f64 / most).ceil() as usize;
        vec![bar.label.clone(), grouped(bar.value), "#".repeat(length)]
    };
    aligned(BAR_COLUMNS, &bars.iter().map(row).collect::<Vec<_>>())
}

fn cache_chart(bars: &[CacheBar]) -> String {
    let most = bars.iter().map(|bar| bar.expected).max().unwrap_or(0).max(1) as f64;
    let row = |bar: &CacheBar| {
        let part = |mark: &str, tokens: u64| mark.repeat((BAR_WIDTH * tokens as f64 / most).round() as usize);
        let parts = part("#", bar.expected.saturating_sub(bar.shortfall)) + &part(".", bar.shortfall);
        vec![bar.label.clone(), format!("{} short", share(bar.shortfall, bar.expected)), parts]
    };
    aligned(BAR_COLUMNS, &bars.iter().map(row).collect::<Vec<_>>())
}

fn aligned(columns: &[Column], rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let width =
        |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0).min(COLUMN_WIDTH);
    let widths: Vec<_> = (0..columns.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(columns).zip(&widths).map(|((cell, column), &width)| match column {
            Column::Text(_) => format!("  {cell:<width$}"),
            Column::Number(_) => format!("  {cell:>width$}"),
        });
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
