//! What comes with the binary: completions and man pages. `tests/installed` tries `cargo install` itself.

use crate::support::{Output, Project};

#[test]
fn bash_completes_commands_flags_and_values() {
    let project = Project::new();
    project.write("script", project.tallyline("completions bash").exits(0).stdout);
    for (typed, offered) in [("vali", "validate"), ("validate --wa", "--watch"), ("run --format ju", "junit")] {
        let script = format!(
            "source ./script; COMP_WORDS=(tallyline {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _tallyline tallyline \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[*]}}\""
        );
        assert_eq!(Output::of(project.command("bash").args(["-c", &script])).exits(0).stdout.trim(), offered);
    }
    for shell in ["zsh", "fish", "powershell", "elvish"] {
        project.tallyline(&format!("completions {shell}")).exits(0).says("changed-since");
    }
}

#[test]
#[ignore = "needs tests/run"]
fn man_shows_a_page_for_each_command() {
    let mut project = Project::new();
    project.set("TALLYLINE_STATE", "sqlite://heron.db");
    project.set("TALLYLINE_DATA_ROOT", "heron");
    project.tallyline("man --to man1").exits(0);
    assert_eq!(project.tallyline("man").exits(0).stdout, project.read("man1/tallyline.1"));
    for (page, text) in [
        ("tallyline", "Exit codes"),
        ("tallyline-validate", "tallyline validate --watch"),
        ("tallyline-token-create", "--expires"),
    ] {
        let shown =
            Output::of(project.command("man").args(["--warnings", "-l", &format!("man1/{page}.1")]).env("LC_ALL", "C"));
        assert_eq!(shown.exits(0).says(text).hides("heron").stderr, "");
    }
}
