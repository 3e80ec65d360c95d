use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use imagesize::ImageType;
use serde::{Deserialize, Serialize};

use super::call::Address;
use super::{Declaration, Wire};
use crate::error::Error;
use crate::registry::ToolId;
use crate::text;

pub(super) const ERROR_PREFIX: &str = "Error: ";

/// The answer to one call: a tool's result, what a search found, or a refusal.
/// [`Dialect::replies`](super::Dialect::replies) turns it into a message.
#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub(crate) address: Box<Address>,
    pub(crate) text: String,
    pub(crate) is_error: bool,
    pub(crate) refusal: Option<Refusal>,
    pub(crate) repeats: usize,
    pub(crate) fallback: Option<Box<Error>>,
    pub(crate) loaded: Vec<ToolId>,
    /// Tools that the provider's own blocks reveal, in place of the text.
    pub(crate) revealed: Vec<Declaration>,
    pub(crate) images: Vec<Image>,
}

impl Reply {
    /// The id of the call that this answers.
    pub fn call_id(&self) -> &str {
        &self.address.id
    }

    /// What the model is told.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether the call was refused or failed.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// Why the gate refused the call, if it did.
    pub fn refusal(&self) -> Option<Refusal> {
        self.refusal
    }

    /// How often this very call was refused for the same reason before. Above zero, the model may be stuck.
    pub fn repeats(&self) -> usize {
        self.repeats
    }

    /// The tools that this reply loads, in order.
    pub fn loaded(&self) -> &[ToolId] {
        &self.loaded
    }

    /// The scorer's failure, if TF-IDF had to stand in for it in this search.
    pub fn fallback(&self) -> Option<&Error> {
        self.fallback.as_deref()
    }

    /// An estimate of the tokens in the text.
    pub fn tokens(&self) -> usize {
        text::tokens(&self.text)
    }

    /// Cuts the middle out of a text that has more than `max_bytes`, and says in its place how much is missing.
    ///
    /// What is cut is lost to the model, so use this only where [long results](crate::LongResults) cannot be
    /// shortened, as when the provider stores the history.
    ///
    /// `locate` is called only if something is cut. It gets the whole text, which it may store, and returns a sentence that tells
    /// the model where the rest is, or nothing. The notice counts towards `max_bytes`, and is never cut itself.
    /// The gate's own replies stay whole, since the loader counts their definitions as shown.
    ///
    /// ```
    /// # use tool_attention::ToolCall;
    /// # let call = ToolCall::new("c1", "read_log", serde_json::json!({}));
    /// let reply = call.reply("line\n".repeat(40_000)).capped(2_000, |_whole| "It is all in log-1.txt.".into());
    /// assert!(reply.text().len() <= 2_000 && reply.text().contains("log-1.txt"));
    /// ```
    #[must_use]
    pub fn capped(mut self, max_bytes: usize, locate: impl FnOnce(&str) -> String) -> Self {
        let whole = self.text.len();
        if whole <= max_bytes || self.refusal.is_some() || !self.loaded.is_empty() {
            return self;
        }
        let location = locate(&self.text);
        let notice = |cut: usize| {
            format!("\n[{}]\n", format!("{cut} of {whole} bytes were cut here. {location}").trim_end())
        };
        let room = max_bytes.saturating_sub(notice(whole).len());
        let start = text::head(&self.text, room.div_ceil(2));
        let end = text::tail(&self.text, room / 2);
        self.text = format!("{start}{}{end}", notice(whole - start.len() - end.len()));
        self
    }

    /// Adds an image to the result, as MCP gives it: a type such as `image/png`, and the data in base64.
    /// Chat Completions takes no image in a result, so there it follows the results in a user message.
    ///
    /// A note takes the place of data that is not a PNG, JPEG, GIF or WebP, and of an image that the provider would reject.
    #[must_use]
    pub fn with_image(mut self, media_type: impl Into<String>, base64: impl Into<String>) -> Self {
        match Image::read(&base64.into()) {
            Some(image) => self.images.push(image),
            None => self.text += &left_out(&media_type.into(), ""),
        }
        self
    }

    /// This reply with notes in place of the images that a dialect does not take.
    pub(super) fn with_accepted_images(mut self, wire: &dyn Wire) -> Self {
        for image in std::mem::take(&mut self.images) {
            if wire.takes_image(&image, &self) {
                self.images.push(image);
            } else {
                self.text +=
                    &left_out(&image.media_type, ", since the provider takes none of its type or size");
            }
        }
        self
    }

    /// Some providers reject an empty result.
    pub(super) fn text_or_placeholder(&self) -> &str {
        if self.text.trim().is_empty() { "(no output)" } else { &self.text }
    }

    /// The text for a dialect that has no flag for errors.
    pub(super) fn flagged_text(&self) -> String {
        format!("{}{}", if self.is_error { ERROR_PREFIX } else { "" }, self.text_or_placeholder())
    }
}

fn left_out(media_type: &str, reason: &str) -> String {
    format!("\n(An image of type {} was left out{reason}.)", text::inline(&text::excerpt(media_type, 100)))
}

/// An image in a result. One that a provider rejects would fail every later request too, so a note takes its place.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Image {
    pub media_type: String,
    pub base64: String,
}

impl Image {
    /// Reads base64 in any of its usual spellings. The type comes from the data, since servers often state a wrong one.
    fn read(base64: &str) -> Option<Self> {
        let mut digits = without_url_prefix(base64).replace('-', "+").replace('_', "/");
        digits.retain(|digit| !digit.is_ascii_whitespace() && digit != '=');
        let bytes = STANDARD_NO_PAD.decode(digits).ok()?;
        imagesize::blob_size(&bytes).ok().filter(|size| size.width > 0 && size.height > 0)?;
        let media_type = match imagesize::image_type(&bytes).ok()? {
            ImageType::Png => "image/png",
            ImageType::Jpeg => "image/jpeg",
            ImageType::Gif => "image/gif",
            ImageType::Webp => "image/webp",
            _ => return None,
        };
        Some(Self { media_type: media_type.to_owned(), base64: STANDARD.encode(bytes) })
    }

    pub fn url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

pub(super) fn without_url_prefix(data: &str) -> &str {
    data.strip_prefix("data:").and_then(|url| url.split_once(',')).map_or(data, |(_, base64)| base64)
}

/// In pixels. The size stands near the start, unless a JPEG has much metadata.
pub(super) fn longest_side(base64: &str) -> Option<usize> {
    [4 << 10, 256 << 10, base64.len()].into_iter().find_map(|length| {
        let start = STANDARD.decode(base64.get(..length.min(base64.len()))?).ok()?;
        imagesize::blob_size(&start).ok().map(|size| size.width.max(size.height))
    })
}

/// Why the gate refused a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Refusal {
    /// No tool has that name.
    Unknown,
    /// The agent's role or scopes do not reach the tool. The model reads the same words as for an unknown one.
    OutOfScope,
    /// The tool is permitted, but the model has not seen its definition. The reply has it.
    NotLoaded,
    /// The tool's definition has changed since the model saw it. The reply has the new one.
    Changed,
    /// A precondition does not hold.
    PreconditionUnmet,
    /// The tool's server is down or still connecting.
    Unavailable,
    /// The tool has left the catalogue.
    Removed,
    /// The tool's definition is not the approved one.
    HeldBack,
    /// The arguments do not fit the schema.
    InvalidArguments,
    /// The host did not confirm the call.
    Denied,
    /// This very call was checked again after its outcome was recorded. Give the model its real result, if you kept it.
    AlreadyRan,
    /// The response stopped early, as at the output limit, so the call may lack arguments.
    Incomplete,
    /// Too many calls, or too large ones, await confirmation already.
    OverLimit,
    /// A call rule or a call check refuses the call.
    Forbidden,
    /// The host [withdrew](crate::LazyLoader::withdraw) the call after the gate had cleared it.
    Withdrawn,
    /// The call was approved, but a further rule has begun to ask since. Sent again, it asks for every reason.
    AskAgain,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
