//! The state that the engine's callbacks share, and the QuickJS runtime that they are set on.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::thread;

use rquickjs::{Context, Ctx, Exception, Persistent, Runtime, Value};

use super::Limits;
use super::meter::ScriptMeter;
use super::turn::{Fault, Host, StartedCall};

/// A promise's executor can swallow an interrupt. A script that does so this often never will stop.
const IGNORED_INTERRUPTS: usize = 1_000;
const RESERVE_BYTES: usize = 16 << 10;

type Held = Persistent<Value<'static>>;

pub(super) struct RunState {
    pub host: Box<dyn Host>,
    meter: RefCell<ScriptMeter>,
    has_ended: Cell<bool>,
    requests: RefCell<Vec<StartedCall>>,
    /// Rejected promises that nothing handles yet, each with its place in time and its reason.
    unhandled: RefCell<HashMap<Held, (usize, Held)>>,
    rejections: Cell<usize>,
    /// Heap that is freed to make room for an interrupt's error. With no room QuickJS throws null
    /// instead, which a script can catch, and on which QuickJS may abort the process.
    reserve: Cell<Option<Held>>,
}

impl RunState {
    /// Runs `script` in a new runtime, and tells `host` how it ended.
    pub fn run(
        limits: Limits,
        host: Box<dyn Host>,
        script: impl for<'js> FnOnce(&Ctx<'js>, &Rc<Self>) -> Result<(), Fault>,
    ) {
        let state = Rc::new(Self {
            host,
            meter: RefCell::new(ScriptMeter::new(limits)),
            has_ended: Cell::default(),
            requests: RefCell::default(),
            unhandled: RefCell::default(),
            rejections: Cell::default(),
            reserve: Cell::default(),
        });
        let Ok(context) = state.new_context(limits) else { return state.end(Err(Fault::Memory)) };
        context.with(|ctx| {
            let reserved = state.set_reserve_aside(&ctx).map_err(|_| Fault::Memory);
            state.end(reserved.and_then(|()| script(&ctx, &state)));
        });
        // Held values must go before their runtime does.
        context.runtime().set_host_promise_rejection_tracker(None);
        state.unhandled.take();
        state.reserve.take();
    }

    fn new_context(self: &Rc<Self>, limits: Limits) -> rquickjs::Result<Context> {
        let runtime = Runtime::new()?;
        let context = Context::full(&runtime)?;
        runtime.set_memory_limit(limits.memory_bytes);
        runtime.set_max_stack_size(limits.stack_bytes);
        let (watched, mut interrupts) = (Rc::clone(self), 0);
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
        let tracking = Rc::clone(self);
        runtime.set_host_promise_rejection_tracker(Some(Box::new(
            move |ctx, promise, reason, is_handled| {
                tracking.track(&ctx, promise, reason, is_handled);
            },
        )));
        Ok(context)
    }

    fn set_reserve_aside(&self, ctx: &Ctx<'_>) -> rquickjs::Result<()> {
        let reserve = rquickjs::String::from_str(ctx.clone(), &" ".repeat(RESERVE_BYTES))?;
        self.reserve.set(Some(Persistent::save(ctx, reserve.into_value())));
        Ok(())
    }

    pub fn is_stopped(&self) -> bool {
        self.has_ended.get() || self.host.has_stopped_script()
    }

    pub fn has_called(&self) -> bool {
        self.meter.borrow().calls > 0
    }

    pub fn has_printed(&self) -> bool {
        self.meter.borrow().output_bytes > 0
    }

    /// Tells the host at once, so that nothing that the script does afterwards can change the outcome.
    fn end(&self, outcome: Result<(), Fault>) {
        if !self.has_ended.replace(true) {
            self.host.end_turn(outcome.map(|()| Vec::new()));
        }
    }

    /// Starts a call, and returns its number. A script that has been stopped gets 0, which is never answered.
    pub fn enqueue(&self, ctx: &Ctx<'_>, name: String, arguments: String) -> rquickjs::Result<usize> {
        self.meter.borrow_mut().hold(&name, &arguments).unwrap_or_else(|fault| self.end(Err(fault)));
        if self.is_stopped() {
            return Ok(0);
        }
        serde_json::from_str::<serde_json::Value>(&arguments).map_err(|cause| {
            Exception::throw_type(ctx, &format!("the arguments are not valid JSON: {cause}"))
        })?;
        match self.meter.borrow_mut().call() {
            Ok(number) => {
                self.requests.borrow_mut().push(StartedCall { number, name, arguments });
                Ok(number)
            }
            Err(fault) => {
                self.end(Err(fault));
                Ok(0)
            }
        }
    }

    pub fn take_requests(&self) -> Vec<StartedCall> {
        self.meter.borrow_mut().release();
        self.requests.take()
    }

    pub fn write(&self, line: &str) {
        if !self.is_stopped() {
            let printed = self.meter.borrow_mut().print(line, |line| self.host.print(line));
            printed.unwrap_or_else(|fault| self.end(Err(fault)));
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

    /// The reason of the first rejection that nothing has handled.
    pub fn take_unhandled(&self) -> Option<Held> {
        self.unhandled.take().into_values().min_by_key(|(place, _)| *place).map(|(_, reason)| reason)
    }
}
