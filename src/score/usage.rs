/// Which tools were called for which requests.
#[derive(Clone, Debug, Default)]
pub struct Usage;
