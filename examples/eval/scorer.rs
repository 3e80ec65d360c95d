//! The options that choose a scorer, shared by every command.

use std::error::Error;
use std::path::PathBuf;

use tool_attention::gate::GateBuilder;
use tool_attention::score::Calibration;
use tool_attention::{Gate, ToolRegistry};

#[derive(clap::Args, Clone, Debug)]
#[group(id = "scorer-options")]
pub struct Args {
    /// How tools are scored. `embedding` and `hybrid` need --model and the feature `load-dynamic`.
    #[arg(long, global = true, value_enum, default_value_t = Kind::Tfidf)]
    pub scorer: Kind,
    /// A folder with tokenizer.json and onnx/model_quantized.onnx. For `calls`, the model's name at the endpoint.
    #[arg(long, global = true, value_name = "DIR|NAME")]
    pub model: Option<PathBuf>,
    /// Keep the tools' vectors in this file, so that the next run embeds only what changed.
    #[arg(long, global = true, value_name = "FILE")]
    pub vectors: Option<PathBuf>,
    /// What the model wants before a query and before a tool's text, such as "query: " and "passage: ".
    #[arg(long, global = true, num_args = 2, value_names = ["QUERY", "TOOL"])]
    prefixes: Option<Vec<String>>,
    /// The cosines that score 0 and 1.
    #[arg(long, global = true, num_args = 2, value_names = ["LOW", "HIGH"], allow_negative_numbers = true)]
    cosine_range: Option<Vec<f32>>,
    /// How token vectors become one, where the model's folder does not say.
    #[arg(long, global = true, value_enum)]
    pooling: Option<Pooling>,
    /// Predict with the weights that `calibrate --out` wrote, in place of the scorer's own.
    #[arg(long, global = true, value_name = "FILE")]
    pub calibration: Option<PathBuf>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Tfidf,
    Embedding,
    Hybrid,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Pooling {
    Mean,
    First,
    Last,
}

impl Args {
    /// Starts a gate over `registry` with the chosen scorer.
    pub fn gate(&self, registry: &ToolRegistry) -> Result<GateBuilder, Box<dyn Error>> {
        let mut builder = Gate::builder(registry.clone());
        if let Some(path) = &self.calibration {
            let read = || -> Result<_, Box<dyn Error>> {
                Ok(Calibration::from_json(&std::fs::read_to_string(path)?)?)
            };
            builder = builder.calibration(read().map_err(|cause| format!("{}: {cause}", path.display()))?);
        }
        match self.scorer {
            Kind::Tfidf => Ok(builder),
            #[cfg(any(feature = "load-dynamic", feature = "download-binaries"))]
            Kind::Embedding => Ok(builder.scorer(dense::scorer(self, registry)?)),
            #[cfg(any(feature = "load-dynamic", feature = "download-binaries"))]
            Kind::Hybrid => {
                use tool_attention::score::{Hybrid, TfIdf};
                Ok(builder.scorer(Hybrid::new(TfIdf::new(), dense::scorer(self, registry)?)))
            }
            #[cfg(not(any(feature = "load-dynamic", feature = "download-binaries")))]
            Kind::Embedding | Kind::Hybrid => Err(
                "this build cannot run a model; use `--features eval,load-dynamic`, and set ORT_DYLIB_PATH to ONNX Runtime's shared library".into(),
            ),
        }
    }
}

#[cfg(any(feature = "load-dynamic", feature = "download-binaries"))]
mod dense {
    use std::error::Error;
    use std::path::Path;
    use std::{fs, io, process};

    use indicatif::{ProgressBar, ProgressStyle};
    use tool_attention::score::{EmbeddingScorer, OnnxEmbedder, Pooling, Vectors};
    use tool_attention::{IntentScorer, ToolRegistry};

    /// A scorer that already holds the vectors of `registry`.
    pub fn scorer(args: &super::Args, registry: &ToolRegistry) -> Result<EmbeddingScorer, Box<dyn Error>> {
        let model = args.model.as_ref().ok_or(
            "this scorer needs `--model DIR`, a folder with tokenizer.json and onnx/model_quantized.onnx",
        )?;
        let builder = OnnxEmbedder::builder(model);
        let builder = match args.pooling {
            Some(super::Pooling::Mean) => builder.pooling(Pooling::Mean),
            Some(super::Pooling::First) => builder.pooling(Pooling::First),
            Some(super::Pooling::Last) => builder.pooling(Pooling::Last),
            None => builder,
        };
        let mut scorer = EmbeddingScorer::new(builder.load()?).progress(progress_bar()?);
        if let Some([query, tool]) = args.prefixes.as_deref() {
            scorer = scorer.prefixes(query, tool);
        }
        if let Some(&[low, high]) = args.cosine_range.as_deref() {
            scorer = scorer.cosine_range(low, high);
        }
        let Some(path) = &args.vectors else { return Ok(scorer) };
        let named = |error| format!("{}: {error}", path.display());
        load(&scorer, path).map_err(named)?;
        if !scorer.tool_texts_to_embed(registry).is_empty() {
            scorer.index(registry)?;
            save(&scorer, path).map_err(named)?;
        }
        Ok(scorer)
    }

    fn progress_bar() -> Result<impl Fn(usize, usize) + Send + Sync, Box<dyn Error>> {
        let style = ProgressStyle::with_template("embedding {wide_bar} {pos}/{len}, {eta} left")?;
        let bar = ProgressBar::no_length().with_style(style);
        Ok(move |done: usize, total: usize| {
            if done == 0 {
                bar.reset();
                bar.set_length(total as u64);
            }
            bar.set_position(done as u64);
            if done == total {
                bar.finish_and_clear();
            }
        })
    }

    fn load(scorer: &EmbeddingScorer, path: &Path) -> Result<(), Box<dyn Error>> {
        match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            bytes => Ok(scorer.add_vectors(Vectors::from_bytes(&bytes?)?)?),
        }
    }

    /// By renaming, so that neither an interrupted run nor a parallel one leaves half a file.
    fn save(scorer: &EmbeddingScorer, path: &Path) -> Result<(), Box<dyn Error>> {
        let draft = path.with_extension(format!("{}.part", process::id()));
        fs::write(&draft, scorer.vectors().to_bytes())?;
        Ok(fs::rename(draft, path)?)
    }
}
