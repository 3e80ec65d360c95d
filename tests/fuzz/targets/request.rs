//! Any series of bodies is refused or prepared. A retry adds nothing, and the forbidden tool is never shown.
#![no_main]

use tool_attention::{Agent, LazyLoader};
use tool_attention_fuzz::{GATE, Input, SECRET};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input::new(bytes);
    let (dialect, loader, mut request) = input.mode();
    let mut loader = loader.build().unwrap();
    for _ in 0..3 {
        request = input.mutated(request);
        drop(dialect.tool_calls(&request));
        let Ok(prepared) = loader.prepare(&GATE, &Agent::new(), &request) else { continue };
        assert!(!prepared.body().to_string().contains(SECRET) || request.to_string().contains(SECRET));
        assert_eq!(loader.prepare(&GATE, &Agent::new(), &request).unwrap().body(), prepared.body());
        if input.below(4) == 3 {
            request = prepared.into_body();
        }
    }
    LazyLoader::from_json(&loader.to_json()).unwrap();
});
