//! A JavaScript predicate over two values, bounded in time, memory and stack. The engine has no I/O to offer it.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use jiff::tz::TimeZone;
use rquickjs::{CatchResultExt, CaughtError, Coerced, Context, Ctx, Function, IntoJs, Persistent, Runtime};

use super::{Value, float_to_decimal};

const TIME_LIMIT: Duration = Duration::from_secs(1);
const MEMORY_BYTES: usize = 64 << 20;
const STACK_BYTES: usize = 512 << 10;
/// From here on, a JavaScript number no longer tells neighbouring integers apart.
const FIRST_UNSAFE_INTEGER: f64 = (1_u64 << 53) as f64;

/// Freezes all that a script can reach, so that one call can leave nothing behind for the next.
const FREEZE: &str = r#"(() => {
    for (const name of ["performance", "queueMicrotask", "WeakRef", "FinalizationRegistry", "SharedArrayBuffer", "Atomics"])
        delete globalThis[name];
    delete Error.prepareStackTrace;
    delete Error.stackTraceLimit;
    const seen = new Set();
    const waiting = [
        globalThis, function* () {}, async function () {}, async function* () {}, [].values(), [].values().map(x => x),
        Iterator.from({ next() {} }), new Map().values(), new Set().values(), ""[Symbol.iterator](), "".matchAll(/x/g),
        Iterator.concat?.(), Iterator.zip?.([]),
    ];
    while (waiting.length > 0) {
        const object = waiting.pop();
        if (Object(object) !== object || seen.has(object)) continue;
        seen.add(Object.freeze(object));
        waiting.push(Object.getPrototypeOf(object));
        for (const key of Reflect.ownKeys(object)) {
            const { value, get, set } = Object.getOwnPropertyDescriptor(object, key);
            waiting.push(value, get, set);
        }
    }
})()"#;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum ScriptError {
    #[error("the script is not valid JavaScript: {0}")]
    Syntax(String),
    #[error("the script threw {0}")]
    Threw(String),
    #[error("the script must give `true` or `false`, but its result has the type {0}")]
    NotABoolean(&'static str),
    #[error("the script was stopped at its limit of {} s", TIME_LIMIT.as_secs())]
    TimedOut,
}

/// The time since any fixed moment.
pub type Clock = Rc<dyn Fn() -> Duration>;

/// A compiled script. It belongs to the thread that made it.
pub struct Script {
    // The function must be dropped before its context.
    function: Persistent<Function<'static>>,
    context: Context,
    deadline: Rc<Cell<Duration>>,
    clock: Clock,
    source: String,
}

pub fn check_syntax(source: &str) -> Result<(), ScriptError> {
    Script::prepared(source, "", work_clock()).map(drop)
}

/// A clock that goes by the work done: the engine looks at it after so many steps.
fn work_clock() -> Clock {
    let looks = Cell::new(0);
    Rc::new(move || Duration::from_millis(10) * looks.replace(looks.get() + 1))
}

impl Script {
    pub fn compile(source: &str, clock: Clock) -> Result<Self, ScriptError> {
        Self::prepared(source, FREEZE, clock)
    }

    fn prepared(source: &str, prelude: &str, clock: Clock) -> Result<Self, ScriptError> {
        let no_engine = |error: rquickjs::Error| ScriptError::Threw(error.to_string());
        let runtime = Runtime::new().map_err(no_engine)?;
        runtime.set_memory_limit(MEMORY_BYTES);
        runtime.set_max_stack_size(STACK_BYTES);
        let context = Context::full(&runtime).map_err(no_engine)?;
        context.with(|ctx| ctx.eval::<(), _>(prelude).catch(&ctx).map_err(|error| ScriptError::Threw(words(error))))?;

        let deadline = Rc::new(Cell::new(clock() + TIME_LIMIT));
        let (watched, watch) = (deadline.clone(), clock.clone());
        runtime.set_interrupt_handler(Some(Box::new(move || watch() > watched.get())));
        let function = context.with(|ctx| {
            let compile = |body: &str| {
                let text = format!("function (observed, expected) {{ 'use strict'; {body}\n}}");
                let function = ctx.eval::<Function, _>(format!("({text})")).catch(&ctx).map_err(words)?;
                // A script that closes our brace and opens another would have a place to keep things between calls.
                let is_whole = function.as_value().get::<Coerced<String>>().is_ok_and(|own| own.0 == text);
                is_whole.then_some(function).ok_or_else(|| "its braces don't pair up".to_owned())
            };
            let as_expression = format!("return ({}\n);", source.trim_end_matches(';'));
            let function = compile(&as_expression).or_else(|_| compile(source));
            function.map(|function| Persistent::save(&ctx, function)).map_err(ScriptError::Syntax)
        })?;
        Ok(Self { function, context, deadline, clock, source: source.to_owned() })
    }

    pub fn holds(&mut self, observed: &Value, expected: &Value) -> Result<bool, ScriptError> {
        self.deadline.set((self.clock)() + TIME_LIMIT);
        let result = self.context.with(|ctx| {
            let call = || -> rquickjs::Result<rquickjs::Value> {
                self.function.clone().restore(&ctx)?.call((argument(&ctx, observed)?, argument(&ctx, expected)?))
            };
            match call().catch(&ctx) {
                Ok(result) => result.as_bool().ok_or(ScriptError::NotABoolean(result.type_name())),
                Err(_) if (self.clock)() > self.deadline.get() => Err(ScriptError::TimedOut),
                Err(error) => Err(ScriptError::Threw(words(error))),
            }
        });
        // Promises are never run, and would use up the memory of later calls.
        if self.context.runtime().is_job_pending() {
            *self = Self::compile(&self.source, self.clock.clone())?;
        } else if result.is_err() {
            self.context.runtime().run_gc();
        }
        result
    }
}

fn words(error: CaughtError) -> String {
    let text = match error {
        CaughtError::Error(error) => return error.to_string(),
        CaughtError::Exception(exception) => exception.into_value(),
        CaughtError::Value(value) => value,
    };
    let words = text.get::<Coerced<String>>().catch(text.ctx());
    words.map_or_else(|_| "a value that has no text".to_owned(), |words| words.0.chars().take(300).collect())
}

/// No digit is lost on the way: what a JavaScript number can't hold is a BigInt, or else text.
fn argument<'js>(ctx: &Ctx<'js>, value: &Value) -> rquickjs::Result<rquickjs::Value<'js>> {
    match value {
        Value::Null => Ok(rquickjs::Value::new_null(ctx.clone())),
        Value::Boolean(boolean) => boolean.into_js(ctx),
        Value::Float(float) => float.into_js(ctx),
        Value::Number(number) => {
            let digits = number.normalized().to_plain_string();
            let is_exact =
                |float: &f64| float.abs() < FIRST_UNSAFE_INTEGER && float_to_decimal(*float).as_ref() == Some(number);
            match digits.parse().ok().filter(is_exact) {
                Some(float) => float.into_js(ctx),
                None if number.is_integer() => ctx.globals().get::<_, Function>("BigInt")?.call((digits,)),
                None => digits.into_js(ctx),
            }
        }
        // With a fixed width, the order of the text is the order in time.
        Value::Timestamp(moment) if let Some(clock) = moment.clock(&TimeZone::UTC) => {
            format!("{clock:.9}Z").into_js(ctx)
        }
        Value::Text(text) => text.as_str().into_js(ctx),
        other => other.to_string().into_js(ctx),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(source: &str, observed: Value) -> Result<bool, ScriptError> {
        Script::compile(source, work_clock())?.holds(&observed, &Value::integer(1))
    }

    #[test]
    fn values_arrive_with_every_digit() {
        let number = |text: &str| Value::Number(text.parse().unwrap());
        let noon = crate::value::parse_time("2031-07-09 14:00+02:00").unwrap().in_zone(&TimeZone::UTC);
        for (source, observed) in [
            ("observed === 1.5 && expected === 1;", number("1.50")),
            ("observed === 9007199254740993n // long", number("9007199254740993")),
            ("observed === '0.10000000000000000001'", number("0.100000000000000000010")),
            ("observed === '2031-07-09T12:00:00.000000000Z' && new Date(observed).getUTCHours() === 12", noon),
            ("const parts = observed.split('-'); return parts.length === 2", Value::text("a-b")),
        ] {
            assert_eq!(on(source, observed), Ok(true), "{source}");
        }
    }

    #[test]
    fn a_script_is_bounded_and_reaches_nothing() {
        let ends = |source| on(source, Value::Null).unwrap_err().to_string();
        assert!(ends("try { for (;;) {} } catch { return true }").contains("limit of 1 s"));
        assert!(ends("/(a+)+$/.test('a'.repeat(60) + 'b')").contains("limit of 1 s"));
        assert!(ends("const f = () => f() + 1; return f()").contains("stack"));
        assert!(ends("new Uint8Array(1e9).length > 0").contains("memory"));
        assert!(ends("observed ===").contains("not valid JavaScript"));
        assert!(ends("}); let calls = 0; (function () { return calls++ > 0").contains("braces"));
        let absent = "['std', 'os', 'require', 'process', 'fetch', 'print'].every(name => !(name in globalThis))";
        assert_eq!(on(absent, Value::Null), Ok(true));
    }

    #[test]
    fn one_call_leaves_nothing_for_the_next() {
        for place in ["globalThis", "Math", "Object.prototype", "Object.getPrototypeOf([].values())", "JSON.parse"] {
            let source = format!("const was = {place}.mark; try {{ {place}.mark = 1 }} catch {{}} return was === 1");
            let mut script = Script::compile(&source, work_clock()).unwrap();
            for _ in 0..2 {
                assert_eq!(script.holds(&Value::Null, &Value::Null), Ok(false), "{place}");
            }
        }
    }

    #[test]
    fn a_script_has_about_64_mebibytes_and_a_stack() {
        assert_eq!(on("new Uint8Array(60 << 20).length > 0", Value::Null), Ok(true));
        assert!(on("new Uint8Array(64 << 20).length > 0", Value::Null).unwrap_err().to_string().contains("memory"));
        assert_eq!(on("const f = n => n && f(n - 1) + 1; return f(20) === 20", Value::Null), Ok(true));
    }

    #[test]
    fn a_call_may_take_a_second() {
        let taking = |time: Duration| {
            let now = Cell::new(Duration::ZERO);
            let source = "for (let n = 0; n < 100000; n++) {} return true";
            // The clock jumps once the call has read its start.
            let is_armed = Rc::new(Cell::new(false));
            let jumps = is_armed.clone();
            let clock = move || now.replace(if jumps.get() { time } else { Duration::ZERO });
            let mut script = Script::compile(source, Rc::new(clock)).unwrap();
            is_armed.set(true);
            script.holds(&Value::Null, &Value::Null)
        };
        assert_eq!(taking(Duration::from_secs(1)), Ok(true));
        assert_eq!(taking(Duration::new(1, 1)), Err(ScriptError::TimedOut));
    }
}
