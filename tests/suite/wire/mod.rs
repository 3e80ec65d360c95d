//! What real providers and servers send, and what they reject.

mod caching;
mod checking;
mod requests;
mod responses;
mod results;
mod streams;
mod thinking;
