//! Images in results. One that a provider rejects would fail every later request too, so a note takes its place.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use imagesize::ImageType;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Image {
    pub media_type: String,
    pub base64: String,
}

impl Image {
    /// Reads base64 in any of its usual spellings. The type comes from the data, since servers often state a wrong one.
    pub(super) fn read(base64: &str) -> Option<Self> {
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
