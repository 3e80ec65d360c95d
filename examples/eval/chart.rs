//! `eval chart`: draws readiness against the bill as SVG, from the JSON of `calibrate` and `replay`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Result;

const WIDTH: f64 = 720.0;
const HEIGHT: f64 = 440.0;
const LEFT: f64 = 64.0;
const RIGHT: f64 = WIDTH - 40.0;
const TOP: f64 = 32.0;
const BOTTOM: f64 = HEIGHT - 56.0;
const TICKS: [f64; 12] = [0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.7, 1.0, 2.0];
/// These stay apart for readers with any common colour blindness.
const COLOURS: [&str; 4] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7"];

#[derive(clap::Args)]
pub struct Args {
    /// The output of `calibrate --json --miss-cost …`. Each file is a curve, named after the file.
    #[arg(required = true)]
    curves: Vec<PathBuf>,
    /// The output of `replay --json`.
    #[arg(long, value_name = "FILE")]
    baselines: PathBuf,
}

#[derive(Clone, Copy, Deserialize)]
struct Point {
    ready: f64,
    billed_ratio: f64,
}

#[derive(Deserialize)]
struct Curve {
    results: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    held_out: Point,
}

#[derive(Deserialize)]
struct Baselines {
    strategies: BTreeMap<String, Point>,
}

pub fn run(args: &Args) -> Result<()> {
    let Baselines { mut strategies } = read(&args.baselines)?;
    // The gate's own figure there is in sample.
    strategies.remove("gate");
    let mut curves = Vec::new();
    for path in &args.curves {
        let points: Vec<_> = read::<Curve>(path)?.results.iter().map(|row| row.held_out).collect();
        curves.push((path.file_stem().unwrap_or_default().to_string_lossy(), points));
    }
    let bills =
        strategies.values().chain(curves.iter().flat_map(|(_, points)| points)).map(|p| p.billed_ratio);
    let (low, high) = bills.fold((0.1_f64, 1.0_f64), |(low, high), bill| (low.min(bill), high.max(bill)));
    let x = |bill: f64| LEFT + (RIGHT - LEFT) * (bill / low).ln() / (high / low).ln();
    let y = |ready: f64| BOTTOM - (BOTTOM - TOP) * ready;

    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13">
<title>Calls ready against billed input</title>
<rect width="{WIDTH}" height="{HEIGHT}" fill="#fff"/>
"##
    );
    for bill in TICKS.into_iter().filter(|bill| (low..=high).contains(bill)) {
        writeln!(svg, r##"<path d="M{:.1} {TOP}V{BOTTOM}" stroke="#e4e4e4"/>"##, x(bill))?;
        svg += &label(x(bill), BOTTOM + 18.0, "middle", "#555", &bill.to_string());
    }
    for percent in (0..=100).step_by(20) {
        let level = y(f64::from(percent) / 100.0);
        writeln!(svg, r##"<path d="M{LEFT} {level:.1}H{RIGHT}" stroke="#e4e4e4"/>"##)?;
        svg += &label(LEFT - 8.0, level + 4.0, "end", "#555", &format!("{percent}%"));
    }
    svg += &label(12.0, TOP - 16.0, "start", "#222", "Calls ready");
    let caption = "Billed input, against sending every tool (log scale)";
    svg += &label((LEFT + RIGHT) / 2.0, HEIGHT - 14.0, "middle", "#222", caption);
    for (name, point) in &strategies {
        let (left, level) = (x(point.billed_ratio), y(point.ready));
        writeln!(
            svg,
            r##"<rect x="{:.1}" y="{:.1}" width="8" height="8" fill="#555"/>"##,
            left - 4.0,
            level - 4.0
        )?;
        // Above the top line, a name would run into the axis title.
        svg += &label(left, level + if point.ready > 0.9 { 20.0 } else { -10.0 }, "middle", "#555", name);
    }
    for (row, ((name, points), colour)) in (0..).zip(curves.iter().zip(COLOURS.iter().cycle())) {
        let places = || points.iter().map(|point| (x(point.billed_ratio), y(point.ready)));
        let line: Vec<_> = places().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
        writeln!(
            svg,
            r#"<polyline points="{}" fill="none" stroke="{colour}" stroke-width="2"/>"#,
            line.join(" ")
        )?;
        for (x, y) in places() {
            writeln!(svg, r#"<circle cx="{x:.1}" cy="{y:.1}" r="3" fill="{colour}"/>"#)?;
        }
        let level = BOTTOM - 56.0 + 18.0 * f64::from(row);
        writeln!(
            svg,
            r#"<path d="M{} {}h20" stroke="{colour}" stroke-width="2"/>"#,
            RIGHT - 200.0,
            level - 4.0
        )?;
        svg += &label(RIGHT - 174.0, level, "start", colour, &format!("gate, {name}"));
    }
    println!("{svg}</svg>");
    Ok(())
}

fn label(x: f64, y: f64, anchor: &str, colour: &str, text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\" fill=\"{colour}\">{text}</text>\n")
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let parse = || -> Result<T> {
        Ok(serde_json::from_str(fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?)
    };
    parse().map_err(|cause| format!("cannot read {}: {cause}", path.display()).into())
}
