//! Running a script in QuickJS. The engine knows nothing of tools but the names that the script uses.

use std::rc::Rc;
use std::{io, thread};

use rquickjs::context::EvalOptions;
use rquickjs::function::IntoArgs;
use rquickjs::promise::PromiseState;
use rquickjs::{Ctx, Exception, FromJs, Function, Object, Promise, Value};

use super::Limits;
use super::runtime::RunState;
use super::source::{self, KEEP_LAST, Shape};
use super::turn::{Answer, Fault, Host};
use crate::text;

const FILE_NAME: &str = "script.js";
const MESSAGE_BYTES: usize = 6_000;
/// Stack for the frames that QuickJS does not count against its limit.
const STACK_MARGIN_BYTES: usize = 1 << 20;

/// Starts a thread that runs `code` to its end, in the turns that `host` gives it.
/// On its own thread the engine does not depend on the size of the caller's stack.
pub(super) fn spawn(code: String, limits: Limits, host: impl Host + Send + 'static) -> io::Result<()> {
    let script = move || {
        RunState::run(limits, Box::new(host), |ctx, state| {
            Engine::new(ctx, state).map_err(|_| Fault::Memory)?.run(&code)
        })
    };
    let thread = thread::Builder::new().name("tool-script".into());
    thread.stack_size(limits.stack_bytes + STACK_MARGIN_BYTES).spawn(script).map(drop)
}

struct Engine<'a, 'js> {
    ctx: &'a Ctx<'js>,
    state: &'a RunState,
    /// The functions that prelude.js returns.
    prelude: Object<'js>,
}

impl<'a, 'js> Engine<'a, 'js> {
    fn new(ctx: &'a Ctx<'js>, state: &'a Rc<RunState>) -> rquickjs::Result<Self> {
        let (caller, writer) = (Rc::clone(state), Rc::clone(state));
        let enqueue =
            move |ctx: Ctx<'_>, name: String, arguments: String| caller.enqueue(&ctx, name, arguments);
        let enqueue = Function::new(ctx.clone(), enqueue)?;
        let write = Function::new(ctx.clone(), move |line: String| writer.write(&line))?;
        let prelude = ctx.eval::<Function<'_>, _>(include_str!("prelude.js"))?.call((enqueue, write))?;
        Ok(Self { ctx, state, prelude })
    }

    fn run(&self, code: &str) -> Result<(), Fault> {
        let Some(_first_turn) = self.state.host.next_turn() else { return Ok(()) };
        let (script, shape) = self.compile(code)?;
        for (identifier, wire_name) in source::tool_names(&shape.code) {
            self.call::<()>("bind", (identifier, wire_name))?;
        }
        let had_effects = self.complete(&self.call("start", (script, shape.ends_with_answer))?)?;
        let finished =
            self.call("finish", (self.state.has_called(), self.state.has_printed(), had_effects))?;
        self.complete(&finished)?;

        let has_answered = finished.result::<bool>().is_some_and(|result| result.unwrap_or(false));
        match shape.uncalled {
            Some(name) if !has_answered && !self.state.has_called() => Err(Fault::Other(format!(
                "it defines {name} but never calls it. End with: return await {name}(…)"
            ))),
            Some(name) if !has_answered => {
                self.state.write(&format!("Note: the script defines {name} but never calls it."));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Takes turns with the host until nothing is left to run. Returns whether a call had effects meanwhile.
    fn complete(&self, main: &Promise<'js>) -> Result<bool, Fault> {
        let mut had_effects = false;
        loop {
            if let Err(failed) = self.ctx.drain_jobs() {
                return Err(self.fault(self.caught(failed.into_value(self.ctx))?));
            }
            if main.state() == PromiseState::Rejected {
                return self.caught(main.finish());
            }
            // The host has its verdict by now, and hears no other.
            if self.state.is_stopped() {
                return Err(Fault::Time);
            }
            // Calls that nothing awaits still run, as they would in any JavaScript program.
            let requests = self.state.take_requests();
            if requests.is_empty() {
                return self.conclude(main).map(|()| had_effects);
            }
            self.state.host.end_turn(Ok(requests));
            let resume = self.state.host.next_turn().ok_or(Fault::Time)?;
            had_effects = resume.had_effects;
            resume.answers.into_iter().try_for_each(|answer| self.settle(answer))?;
        }
    }

    /// The first reading of `code` that parses, as a function.
    fn compile(&self, code: &str) -> Result<(Function<'js>, Shape), Fault> {
        let mut first_error = None;
        for reading in source::readings(code).map_err(Fault::Other)? {
            for shape in Shape::candidates(&reading) {
                match self.parse(&shape.code) {
                    Ok(script) => return self.ensure_exact_integers(&shape.code).map(|()| (script, shape)),
                    Err(thrown) if shape.is_as_written => drop(first_error.get_or_insert(thrown)),
                    Err(_) => {}
                }
            }
        }
        Err(match first_error.map(|thrown| self.fault(thrown)) {
            Some(Fault::Other(words)) => Fault::Other(format!(
                "{words}\nSend only plain JavaScript, without TypeScript's types, imports or prose."
            )),
            fault => fault.unwrap_or(Fault::Crash),
        })
    }

    fn ensure_exact_integers(&self, code: &str) -> Result<(), Fault> {
        let Some(Err(thrown)) = source::with_unsafe_integers_marked(code).map(|marked| self.parse(&marked))
        else {
            return Ok(());
        };
        Err(Fault::Other(format!(
            "an integer is too large for a JavaScript number and would be rounded{}. \
             Write it as a BigInt, with an n at its end",
            place(&thrown)
        )))
    }

    fn parse(&self, code: &str) -> Result<Function<'js>, Value<'js>> {
        let mut options = EvalOptions::default();
        options.strict = false;
        options.filename = Some(FILE_NAME.into());
        self.ctx
            .eval_with_options(format!("(async function ({KEEP_LAST}) {{{code}\n}})"), options)
            .map_err(|error| self.thrown(&error))
    }

    /// Calls a function of the prelude.
    fn call<T: FromJs<'js>>(&self, name: &str, arguments: impl IntoArgs<'js>) -> Result<T, Fault> {
        self.caught(self.prelude.get::<_, Function<'_>>(name).and_then(|function| function.call(arguments)))
    }

    fn settle(&self, (number, result): Answer) -> Result<(), Fault> {
        self.call("settle", (number, result.is_ok(), result.unwrap_or_else(|message| message)))
    }

    /// The outcome of a script that has nothing left to run.
    fn conclude(&self, main: &Promise<'js>) -> Result<(), Fault> {
        match self.state.take_unhandled() {
            Some(reason) => Err(self.fault(self.caught(reason.restore(self.ctx))?)),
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

/// ` (line 3)`, if the exception's stack reaches into the script.
fn place(thrown: &Value<'_>) -> String {
    let stack = thrown.as_exception().and_then(Exception::stack).unwrap_or_default();
    let line = stack
        .split(FILE_NAME)
        .nth(1)
        .and_then(|rest| rest.split([':', ')', '\n']).nth(1)?.parse::<u32>().ok());
    line.map(|line| format!(" (line {line})")).unwrap_or_default()
}
