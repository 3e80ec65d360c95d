//! QuickJS, on the script's thread. It knows nothing of tools but the names that the script uses.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, Sender};
use std::thread;

use rquickjs::context::EvalOptions;
use rquickjs::promise::PromiseState;
use rquickjs::{Context, Ctx, Exception, Function, Object, Persistent, Promise, Runtime, Value};

use super::sandbox::{Answer, Fault, Request, Shared, Turn};
use super::{Limits, source};
use crate::text;

const FILE_NAME: &str = "script.js";
const MESSAGE_BYTES: usize = 6_000;
/// A promise's executor can swallow an interrupt. A script that does so this often never will stop.
const IGNORED_INTERRUPTS: usize = 1_000;
const RESERVE_BYTES: usize = 16 << 10;
const OBJECT_BYTES: usize = 640;
const VALUE_BYTES: usize = 64;

type Held = Persistent<Value<'static>>;

/// What the engine's callbacks share.
struct Session {
    limits: Limits,
    shared: Arc<Shared>,
    turns: Sender<Turn>,
    calls: Cell<usize>,
    requests: RefCell<Vec<Request>>,
    request_bytes: Cell<usize>,
    /// Rejected promises that nothing handles yet, each with its place in time and its reason.
    unhandled: RefCell<HashMap<Held, (usize, Held)>>,
    rejections: Cell<usize>,
    /// Heap that is freed to make room for an interrupt's error. With no room QuickJS throws null
    /// instead, which a script can catch, and on which QuickJS may abort the process.
    reserve: Cell<Option<Held>>,
}

/// Runs `code` to its end, one turn for each message in `answers`.
pub(super) fn run(
    code: &str,
    limits: Limits,
    shared: Arc<Shared>,
    answers: &Receiver<Vec<Answer>>,
    turns: Sender<Turn>,
) {
    let session = Rc::new(Session {
        limits,
        shared,
        turns,
        calls: Cell::default(),
        requests: RefCell::default(),
        request_bytes: Cell::default(),
        unhandled: RefCell::default(),
        rejections: Cell::default(),
        reserve: Cell::default(),
    });
    let Ok(context) = new_context(&session) else { return session.end(Err(Fault::Memory)) };
    context.with(|ctx| {
        let outcome = Engine::new(&ctx, &session)
            .map_err(|_| Fault::Memory)
            .and_then(|engine| engine.run(code, answers));
        session.end(outcome);
    });
    // Held values must go before their runtime does.
    context.runtime().set_host_promise_rejection_tracker(None);
    session.unhandled.take();
    session.reserve.take();
}

fn new_context(session: &Rc<Session>) -> rquickjs::Result<Context> {
    let runtime = Runtime::new()?;
    let context = Context::full(&runtime)?;
    runtime.set_memory_limit(session.limits.memory_bytes);
    runtime.set_max_stack_size(session.limits.stack_bytes);
    let (watched, mut interrupts) = (Rc::clone(session), 0);
    runtime.set_interrupt_handler(Some(Box::new(move || {
        if !watched.is_stopped() {
            return false;
        }
        watched.reserve.take();
        interrupts += 1;
        if interrupts > IGNORED_INTERRUPTS {
            // A thread cannot be killed, but it can be kept from using a core.
            loop {
                thread::park();
            }
        }
        true
    })));
    let tracking = Rc::clone(session);
    runtime.set_host_promise_rejection_tracker(Some(Box::new(move |ctx, promise, reason, is_handled| {
        tracking.track(&ctx, promise, reason, is_handled);
    })));
    Ok(context)
}

impl Session {
    fn is_stopped(&self) -> bool {
        self.shared.stopped.load(Ordering::Relaxed)
    }

    /// Tells the host at once, so that nothing that the script does afterwards can change the outcome.
    fn end(&self, outcome: Result<(), Fault>) {
        if !self.shared.stopped.swap(true, Ordering::Relaxed) {
            let _ = self.turns.send(outcome.map(|()| Vec::new()));
        }
    }

    fn enqueue(&self, ctx: &Ctx<'_>, name: String, arguments: &str) -> rquickjs::Result<usize> {
        let number = self.calls.get() + 1;
        self.request_bytes.set(self.request_bytes.get().saturating_add(parsed_bytes(arguments)));
        if number > self.limits.calls {
            self.end(Err(Fault::Calls));
        } else if self.request_bytes.get() > self.limits.memory_bytes {
            self.end(Err(Fault::Memory));
        }
        if !self.is_stopped() {
            let arguments = serde_json::from_str(arguments).map_err(|cause| {
                Exception::throw_type(ctx, &format!("the arguments are not valid JSON: {cause}"))
            })?;
            self.calls.set(number);
            self.requests.borrow_mut().push(Request { number, name, arguments });
        }
        Ok(number)
    }

    fn write(&self, line: &str) {
        if self.is_stopped() {
            return;
        }
        let mut output = self.shared.output();
        let room = self.limits.output_bytes.checked_sub(output.len());
        output.extend([text::head(line, room.unwrap_or(0)), "\n"]);
        if room.is_none_or(|room| line.len() > room) {
            self.end(Err(Fault::Output));
        }
    }

    fn track<'js>(&self, ctx: &Ctx<'js>, promise: Value<'js>, reason: Value<'js>, is_handled: bool) {
        if reason.is_uncatchable_error() {
            self.end(Err(Fault::Memory));
        }
        let promise = Persistent::save(ctx, promise);
        if is_handled {
            self.unhandled.borrow_mut().remove(&promise);
        } else {
            let place = self.rejections.replace(self.rejections.get() + 1);
            self.unhandled.borrow_mut().insert(promise, (place, Persistent::save(ctx, reason)));
        }
    }
}

struct Engine<'a, 'js> {
    ctx: &'a Ctx<'js>,
    session: &'a Session,
    /// The functions that prelude.js returns.
    prelude: Object<'js>,
}

impl<'a, 'js> Engine<'a, 'js> {
    fn new(ctx: &'a Ctx<'js>, session: &'a Rc<Session>) -> rquickjs::Result<Self> {
        let reserve = rquickjs::String::from_str(ctx.clone(), &" ".repeat(RESERVE_BYTES))?;
        session.reserve.set(Some(Persistent::save(ctx, reserve.into_value())));
        let (caller, writer) = (Rc::clone(session), Rc::clone(session));
        let enqueue =
            move |ctx: Ctx<'_>, name: String, arguments: String| caller.enqueue(&ctx, name, &arguments);
        let enqueue = Function::new(ctx.clone(), enqueue)?;
        let write = Function::new(ctx.clone(), move |line: String| writer.write(&line))?;
        let prelude = ctx.eval::<Function<'_>, _>(include_str!("prelude.js"))?.call((enqueue, write))?;
        Ok(Self { ctx, session, prelude })
    }

    fn run(&self, code: &str, answers: &Receiver<Vec<Answer>>) -> Result<(), Fault> {
        let Ok(_first_turn) = answers.recv() else { return Ok(()) };
        let (script, code) = self.compile(source::unfenced(code))?;
        let main = self.caught(self.start(script, &code))?;
        loop {
            if let Err(failed) = self.ctx.drain_jobs() {
                return Err(self.fault(self.caught(failed.into_value(self.ctx))?));
            }
            if main.state() == PromiseState::Rejected {
                return self.caught(main.finish());
            }
            // Calls that nothing awaits still run, as they would in any JavaScript program.
            let requests = self.session.requests.take();
            self.session.request_bytes.set(0);
            if requests.is_empty() || self.session.is_stopped() {
                return self.conclude(&main);
            }
            let _ = self.session.turns.send(Ok(requests));
            let Ok(answers) = answers.recv() else { return Ok(()) };
            self.caught(self.settle(answers))?;
        }
    }

    /// The script as a function, and the text that it was made from.
    fn compile(&self, code: &str) -> Result<(Function<'js>, String), Fault> {
        let (script, code) = match self.parse(code) {
            Ok(script) => (script, code.to_owned()),
            Err(thrown) => {
                let repaired = source::with_real_line_breaks(code);
                let script = (repaired != code).then(|| self.parse(&repaired).ok()).flatten();
                (script.ok_or_else(|| self.fault(thrown))?, repaired)
            }
        };
        if let Some(Err(thrown)) =
            source::with_unsafe_integers_marked(&code).map(|marked| self.parse(&marked))
        {
            let place = place(&thrown);
            return Err(Fault::Other(format!(
                "an integer is too large for a JavaScript number and would be rounded{place}. \
                 Write it as a BigInt, with an n at its end"
            )));
        }
        Ok((script, code))
    }

    fn parse(&self, code: &str) -> Result<Function<'js>, Value<'js>> {
        let mut options = EvalOptions::default();
        options.strict = false;
        options.filename = Some(FILE_NAME.into());
        self.ctx
            .eval_with_options(format!("(async function () {{{code}\n}})"), options)
            .map_err(|error| self.thrown(&error))
    }

    fn start(&self, script: Function<'js>, code: &str) -> rquickjs::Result<Promise<'js>> {
        let tool: Function<'_> = self.prelude.get("tool")?;
        for (identifier, wire_name) in source::tool_names(code) {
            self.ctx.globals().set(identifier, tool.call::<_, Function<'_>>((wire_name,))?)?;
        }
        self.prelude.get::<_, Function<'_>>("start")?.call((script,))
    }

    fn settle(&self, answers: Vec<Answer>) -> rquickjs::Result<()> {
        let settle: Function<'_> = self.prelude.get("settle")?;
        answers.into_iter().try_for_each(|(number, result)| {
            settle.call((number, result.is_ok(), result.unwrap_or_else(|message| message)))
        })
    }

    /// The outcome of a script that has nothing left to run.
    fn conclude(&self, main: &Promise<'js>) -> Result<(), Fault> {
        let first = self.session.unhandled.take().into_values().min_by_key(|(place, _)| *place);
        match first {
            Some((_, reason)) => Err(self.fault(self.caught(reason.restore(self.ctx))?)),
            // On a full heap QuickJS drops a promise's continuation without a word.
            None if main.state() == PromiseState::Pending => Err(Fault::Other(
                "it waits for a promise that nothing will settle, or lost one at the memory limit.".into(),
            )),
            None => Ok(()),
        }
    }

    fn caught<T>(&self, result: rquickjs::Result<T>) -> Result<T, Fault> {
        result.map_err(|error| self.fault(self.thrown(&error)))
    }

    fn thrown(&self, error: &rquickjs::Error) -> Value<'js> {
        if error.is_exception() {
            return self.ctx.catch();
        }
        let exception = Exception::from_message(self.ctx.clone(), &error.to_string());
        exception.map_or_else(|_| self.ctx.catch(), |exception| exception.into_object().into_value())
    }

    fn fault(&self, thrown: Value<'js>) -> Fault {
        // QuickJS throws null when it has no memory left for an error.
        if thrown.is_null() {
            return Fault::Memory;
        }
        let show = self.prelude.get::<_, Function<'_>>("show");
        match show.and_then(|show| show.call::<_, String>((thrown.clone(),))).as_deref() {
            Ok("InternalError: out of memory") => Fault::Memory,
            Ok("RangeError: Maximum call stack size exceeded") => Fault::Stack,
            Ok(shown) => Fault::Other(format!("{}{}", text::excerpt(shown, MESSAGE_BYTES), place(&thrown))),
            Err(_) if thrown.is_uncatchable_error() => Fault::Memory,
            Err(_) => Fault::Other("it threw a value that cannot be printed".into()),
        }
    }
}

/// Roughly the memory that JSON takes once parsed, which can be eighty times its length.
fn parsed_bytes(json: &str) -> usize {
    let (mut in_string, mut escaped) = (false, false);
    let weights = json.bytes().map(|byte| {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        match byte {
            b'{' if !in_string => OBJECT_BYTES,
            b'[' | b',' | b':' if !in_string => VALUE_BYTES,
            _ => 1,
        }
    });
    weights.fold(0, usize::saturating_add)
}

/// ` (line 3)`, if the exception's stack reaches into the script.
fn place(thrown: &Value<'_>) -> String {
    let stack = thrown.as_exception().and_then(Exception::stack).unwrap_or_default();
    let line = stack
        .split(FILE_NAME)
        .nth(1)
        .and_then(|rest| rest.split([':', ')', '\n']).nth(1)?.parse::<u32>().ok());
    line.map(|line| format!(" (line {line})")).unwrap_or_default()
}
