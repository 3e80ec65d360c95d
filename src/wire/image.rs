//! Images in results. One that a provider rejects would fail every later request too, so a note takes its place.

use std::borrow::Cow;

use super::{Dialect, Reply};
use crate::text;

/// The types that providers take, each with the start of its data in base64.
const TYPES: [(&str, &str); 4] =
    [("image/png", "iVBORw0KGg"), ("image/jpeg", "/9j/"), ("image/gif", "R0lGOD"), ("image/webp", "UklGR")];
/// The most base64 in one image for Anthropic and Bedrock.
const CLAUDE_BYTES: usize = 5 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Image {
    pub media_type: String,
    pub base64: String,
}

impl Image {
    pub fn url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

impl Reply {
    /// Adds an image to the result, as MCP gives it: a type such as `image/png`, and the data in base64.
    /// Chat Completions takes no image in a result, so there it follows the results in a user message.
    ///
    /// A note takes the place of an image that would fail the request: one that is empty or is not PNG, JPEG, GIF or WebP,
    /// a GIF for Gemini, and one above 5 MiB of base64 for Anthropic and Bedrock.
    #[must_use]
    pub fn with_image(mut self, media_type: impl Into<String>, base64: impl Into<String>) -> Self {
        let (stated, base64) = (media_type.into(), base64.into());
        let stated = stated.to_ascii_lowercase().replace("image/jpg", "image/jpeg");
        // Servers often state the wrong type, which Anthropic rejects.
        let real = TYPES.iter().find(|(_, start)| base64.starts_with(start));
        match real.or(TYPES.iter().find(|(name, _)| *name == stated)).filter(|_| !base64.is_empty()) {
            Some((name, _)) => self.images.push(Image { media_type: (*name).to_owned(), base64 }),
            None => self.text += &left_out(&stated),
        }
        self
    }
}

/// The replies, with notes in place of the images that `dialect` does not take.
pub(super) fn accepted(dialect: Dialect, replies: &[Reply]) -> Cow<'_, [Reply]> {
    let is_rejected = |reply: &Reply, image: &Image| match dialect {
        Dialect::Gemini => image.media_type == "image/gif",
        // Anthropic's code execution takes only text from a tool.
        Dialect::Anthropic => image.base64.len() > CLAUDE_BYTES || reply.address.caller.is_some(),
        Dialect::Bedrock => image.base64.len() > CLAUDE_BYTES,
        Dialect::OpenAiChat | Dialect::OpenAiResponses => false,
    };
    if !replies.iter().any(|reply| reply.images.iter().any(|image| is_rejected(reply, image))) {
        return replies.into();
    }
    let mut replies = replies.to_vec();
    for reply in &mut replies {
        for image in std::mem::take(&mut reply.images) {
            if is_rejected(reply, &image) {
                reply.text += &left_out(&image.media_type);
            } else {
                reply.images.push(image);
            }
        }
    }
    replies.into()
}

fn left_out(media_type: &str) -> String {
    format!("\n(An image of type {} was left out.)", text::inline(&text::excerpt(media_type, 100)))
}
