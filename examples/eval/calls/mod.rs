//! `eval calls`: how well a real model calls tools from each form in which it can be shown them.

mod endpoint;
mod request;
mod trial;

use std::error::Error;
use std::fs::File;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Map, Value, json};

use self::endpoint::Endpoint;
use self::trial::{Ending, Form, Trial};

#[derive(clap::Args)]
pub struct Args {
    /// A request a line: {"user", "tools", "tool", "accepted"}.
    file: PathBuf,
    /// The URL before /chat/completions. The key, if any, is read from OPENAI_API_KEY.
    #[arg(long, value_name = "URL")]
    endpoint: String,
    /// The forms to try.
    #[arg(long, value_delimiter = ',', default_value = "declared,definitions,signatures")]
    forms: Vec<Form>,
    /// Send only the first N requests.
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Sent as `max_tokens`.
    #[arg(long, value_name = "N")]
    max_tokens: Option<u32>,
    /// Sent as `temperature`.
    #[arg(long)]
    temperature: Option<f64>,
    /// The longest wait for one response.
    #[arg(long, default_value = "600", value_name = "SECONDS")]
    timeout: u32,
    /// Write each trial here as it ends, with what the model and the gate said.
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
}

pub fn run(args: &Args, model: Option<&Path>, as_json: bool) -> Result<(), Box<dyn Error>> {
    let model = model
        .and_then(Path::to_str)
        .ok_or("`calls` needs `--model NAME`, the model's name at the endpoint")?;
    let mut requests = request::read(&args.file)?;
    requests.truncate(args.limit.map_or(usize::MAX, NonZeroUsize::get));
    let create = |path: &PathBuf| {
        File::create(path).map_err(|cause| format!("cannot write {}: {cause}", path.display()))
    };
    let mut log = args.log.as_ref().map(create).transpose()?;
    let endpoint = Endpoint::new(&args.endpoint, Duration::from_secs(args.timeout.into()));
    let mut body = json!({"model": model, "max_tokens": args.max_tokens, "temperature": args.temperature});
    body.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));

    let style = ProgressStyle::with_template("requests {wide_bar} {pos}/{len}, {eta} left")?;
    let bar = ProgressBar::new(requests.len() as u64).with_style(style);
    // For each request, a trial in each form.
    let mut rows: Vec<Vec<Trial>> = Vec::new();
    let ended = bar.wrap_iter(requests.iter()).try_for_each(|request| {
        let row = args.forms.iter().map(|&form| {
            let trial = trial::run(&endpoint, body.clone(), request, form)?;
            if let Some(log) = &mut log {
                writeln!(log, "{}", json!({"id": request.id, "form": form, "trial": trial}))?;
            }
            Ok(trial)
        });
        let row: Vec<_> = row.collect::<Result<_, Box<dyn Error>>>()?;
        let mut errors = row.iter().filter_map(|trial| trial.error.as_deref());
        // Such as a model that the endpoint lacks, or one that takes no tools.
        if rows.is_empty() && row.iter().all(|trial| trial.endings == [Ending::Error]) {
            return Err(errors.next().unwrap_or_default().into());
        }
        errors.for_each(|error| bar.suspend(|| eprintln!("warning: request {}: {error}", request.id)));
        rows.push(row);
        Ok(())
    });
    bar.finish_and_clear();
    // What was paid for is reported even if the endpoint then went away.
    if !rows.is_empty() {
        report(&args.forms, &rows, as_json);
    }
    ended
}

fn report(tried: &[Form], rows: &[Vec<Trial>], as_json: bool) {
    let mut forms = Map::new();
    let mut table = format!(
        "requests: {}\nform         right at once  after one refusal  refused  searched  no call  errors  tokens in  tokens out\n",
        rows.len()
    );
    for (column, form) in tried.iter().enumerate() {
        let mean = |of: &dyn Fn(&Trial) -> f64| {
            rows.iter().map(|row| of(&row[column])).sum::<f64>() / rows.len() as f64
        };
        let first = |ending| mean(&|trial| f64::from(trial.endings[0] == ending));
        let any = |ending| mean(&|trial| f64::from(trial.endings.contains(&ending)));
        let shares = [
            ("right_at_once", first(Ending::Right), 13),
            ("right_after_refusal", any(Ending::Right), 18),
            ("refused", first(Ending::Refused), 8),
            ("searched", first(Ending::Searched), 9),
            ("no_call", first(Ending::NoCall), 8),
            ("errors", any(Ending::Error), 7),
        ];
        let (input, output) =
            (mean(&|trial| trial.input_tokens as f64), mean(&|trial| trial.output_tokens as f64));
        let cells: String =
            shares.iter().map(|&(_, share, width)| format!("{:>width$.1}%", 100.0 * share)).collect();
        table += &format!("{:<12}{cells}{input:>11.0}{output:>12.0}\n", form.name());
        let figures = shares.map(|(key, share, _)| (key, share)).into_iter();
        forms.insert(
            form.name().into(),
            figures.chain([("input_tokens", input), ("output_tokens", output)]).collect::<Value>(),
        );
    }
    if as_json {
        println!("{}", json!({"requests": rows.len(), "forms": forms}));
    } else {
        print!("{table}");
    }
}
