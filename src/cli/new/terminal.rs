//! Asks one question, a line at a time, so that it works in any terminal and with a screen reader.

use std::io::BufRead;
use std::time::Duration;

use itertools::Itertools;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::cli::output::print_aside;
use crate::definition::form::{Field, Input};
use crate::definition::to_inline_yaml;
use crate::operation::Error;
use crate::operation::form::Offer;
use crate::report::style::{BOLD, DIM, PLAIN, RED, clipped, paint, table};
use crate::words::closest;

const MOST_SHOWN: usize = 40;
/// A terminal drops the rest of a longer line without a word.
const LONGEST_LINE: usize = if cfg!(target_os = "linux") { 4094 } else { 1022 };
/// The lines of a paste follow each other more closely than a person types.
const PASTE_GAP: Duration = Duration::from_millis(50);
const BACK: &str = "<";
const CLEAR: &str = "-";

pub struct Terminal {
    lines: mpsc::UnboundedReceiver<String>,
    cancel: CancellationToken,
}

impl Terminal {
    pub fn open(cancel: CancellationToken) -> Self {
        let (send, lines) = mpsc::unbounded_channel();
        std::thread::spawn(move || {
            let mut typed = std::io::stdin().lock().split(b'\n').map_while(Result::ok);
            typed.try_for_each(|line| send.send(String::from_utf8_lossy(&line).trim_end_matches('\r').to_owned()))
        });
        Self { lines, cancel }
    }

    async fn line(&mut self, prompt: &str) -> Result<String, Error> {
        loop {
            print_aside(prompt);
            match self.cancel.run_until_cancelled(self.lines.recv()).await.flatten().ok_or(Error::Interrupted)? {
                line if line.len() > LONGEST_LINE => {
                    complain("The terminal cut that line short: break it up, or use `--set`.")
                }
                line => return Ok(line),
            }
        }
    }

    /// The rest of a text of several lines. It ends at an empty line that is not inside a paste.
    async fn more_lines(&mut self, mut text: String) -> Result<String, Error> {
        loop {
            let line = self.line(&paint(DIM, "… ")).await?;
            if line.trim().is_empty() {
                tokio::time::sleep(PASTE_GAP).await;
                if self.lines.is_empty() {
                    return Ok(text);
                }
            }
            text = format!("{text}\n{line}");
        }
    }

    /// The index of what was chosen. Without one, the person wants to go back.
    pub async fn menu(&mut self, title: &str, options: &[Offer], usual: usize) -> Result<Option<usize>, Error> {
        print_aside("\n");
        show(options, "");
        loop {
            let typed = self.line(&prompt(title, options.get(usual).map(|it| &*it.name))).await?;
            match typed.trim() {
                BACK => return Ok(None),
                "" => return Ok(options.get(usual).map(|_| usual)),
                typed => match choose(options, typed) {
                    Some(index) => return Ok(Some(index)),
                    None => narrow(options, typed),
                },
            }
        }
    }

    pub async fn agrees(&mut self, question: &str) -> Result<Option<bool>, Error> {
        loop {
            match self.line(&format!("\n{}", prompt(question, Some("no")))).await?.trim().to_lowercase().as_str() {
                BACK => return Ok(None),
                "y" | "yes" => return Ok(Some(true)),
                "" | "n" | "no" => return Ok(Some(false)),
                _ => complain("Answer yes or no."),
            }
        }
    }

    /// The answer to a field. Enter gives `kept`. Without one, the person wants to go back.
    pub async fn ask(
        &mut self,
        field: &Field,
        title: &str,
        kept: Option<&str>,
        names: &[Offer],
    ) -> Result<Option<String>, Error> {
        let as_offer = |it: &crate::definition::form::Choice| Offer { name: it.value.clone(), note: it.help.clone() };
        let choices: Option<Vec<Offer>> =
            if let Input::Choice(choices) = &field.input { Some(choices.iter().map(as_offer).collect()) } else { None };
        let options = choices.as_deref().unwrap_or(names);
        explain(field, kept, options);
        let usual = kept.or(field.default.as_deref()).or((!field.is_required).then_some("none"));
        let mut doubted = None;
        loop {
            let typed = self.line(&prompt(title, usual)).await?;
            let answer = match (typed.trim(), &field.input) {
                (BACK, _) => return Ok(None),
                ("", _) => kept.unwrap_or_default().to_owned(),
                (CLEAR, _) => String::new(),
                (_, Input::Code) => self.more_lines(typed).await?,
                (typed, Input::Choice(_)) => match choose(options, typed) {
                    Some(index) => options[index].name.clone(),
                    None => {
                        narrow(options, typed);
                        continue;
                    }
                },
                (typed, Input::Names { takes_several, .. })
                    if !names.is_empty() && doubted.as_deref() != Some(typed) =>
                {
                    match look_up(names, typed, *takes_several) {
                        Ok(answer) => answer,
                        Err(unknown) => {
                            narrow(names, unknown);
                            print_aside(&format!("  {}\n", paint(DIM, "To keep it as it is, type it again.")));
                            doubted = Some(typed.to_owned());
                            continue;
                        }
                    }
                }
                _ => typed,
            };
            if !answer.is_empty() || !field.is_required {
                return Ok(Some(answer));
            }
            complain("This needs an answer.");
        }
    }
}

pub fn complain(message: &str) {
    print_aside(&format!("  {}\n", paint(RED, message)));
}

fn prompt(title: &str, usual: Option<&str>) -> String {
    let usual = usual.map(|usual| paint(DIM, format!(" [{}]", clipped(&usual.split_whitespace().join(" ")))));
    format!("{}{}: ", paint(BOLD, title), usual.unwrap_or_default())
}

fn explain(field: &Field, kept: Option<&str>, options: &[Offer]) {
    let example =
        field.example.as_ref().filter(|_| options.is_empty() && kept.is_none()).map(|it| format!("For example: {it}"));
    let manner = match field.input {
        Input::Code => Some("An empty line ends it.".to_owned()),
        Input::Names { takes_several: true, .. } => Some("Put commas between several.".to_owned()),
        _ => None,
    };
    let lines = [field.help.clone()].into_iter().chain(example).chain(manner);
    print_aside(&format!("\n{}", lines.map(|line| format!("  {}\n", paint(DIM, line))).join("")));
    // The prompt has room only for the start of it.
    let long = kept.filter(|kept| kept.contains('\n') || clipped(kept) != *kept);
    print_aside(&long.into_iter().flat_map(str::lines).map(|line| format!("    {}\n", paint(PLAIN, line))).join(""));
    show(options, "");
}

fn holding<'a>(options: &'a [Offer], part: &str) -> Vec<(usize, &'a Offer)> {
    let part = part.to_lowercase();
    options.iter().enumerate().filter(|(_, option)| option.name.to_lowercase().contains(&part)).collect()
}

fn show(options: &[Offer], part: &str) {
    let shown = holding(options, part);
    let row = |(index, it): &(usize, &Offer)| {
        vec![(DIM, format!("{:>3}", index + 1)), (PLAIN, it.name.clone()), (DIM, it.note.clone())]
    };
    print_aside(&table(" ", shown.iter().take(MOST_SHOWN).map(row)));
    if shown.len() > MOST_SHOWN {
        print_aside(&format!(
            "  {}\n",
            paint(DIM, format!("and {} more: type a part of the name", shown.len() - MOST_SHOWN))
        ));
    }
}

fn narrow(options: &[Offer], typed: &str) {
    let hint =
        closest(typed, options.iter().map(|option| &*option.name)).map(|name| format!(" Did you mean `{name}`?"));
    complain(&format!("`{}` is not in the list.{}", crate::definition::secret::mask(typed), hint.unwrap_or_default()));
    show(options, typed);
}

/// By its name, or else by its number.
fn find(options: &[Offer], typed: &str) -> Option<usize> {
    let named = options.iter().position(|option| option.name == typed);
    let alike = || options.iter().positions(|option| option.name.eq_ignore_ascii_case(typed)).exactly_one().ok();
    named.or_else(alike).or_else(|| typed.parse::<usize>().ok()?.checked_sub(1).filter(|index| *index < options.len()))
}

/// Where nothing else may be typed, a part that fits one option will do.
fn choose(options: &[Offer], typed: &str) -> Option<usize> {
    find(options, typed).or_else(|| holding(options, typed).into_iter().exactly_one().ok().map(|(index, _)| index))
}

/// The answer with each name as the datastore spells it, or the first that it lacks.
fn look_up<'a>(names: &[Offer], typed: &'a str, takes_several: bool) -> Result<String, &'a str> {
    let name = |typed: &'a str| find(names, typed).map(|index| names[index].name.as_str()).ok_or(typed);
    if !takes_several {
        return name(typed).map(Into::into);
    }
    let found: Vec<&str> = typed.split(',').map(str::trim).map(name).collect::<Result<_, _>>()?;
    let is_plain = found.iter().all(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_'));
    Ok(if is_plain { found.join(", ") } else { to_inline_yaml(&found.into()) })
}
