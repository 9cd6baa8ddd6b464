mod offer;
mod trial;

use std::fs;
use std::path::{Path, PathBuf};

use console::style;
use rlctl_config::toml_edit::{Array, Key, Value};
use rlctl_config::{
    Detected, Layer, Origin, PROJECT_CONFIG, PROJECT_GUIDELINES, Settings, ShellCommand, resolve,
    save_project, save_shared,
};
use rlctl_daemon::{Project, RoleAssignments, TrialRun};
use rlctl_engine::Mode;
use rlctl_git::Checkout;
use rlctl_protocol::FixOptions;
use serde_json::json;

use crate::exit::Exit;
use crate::session::Session;
use crate::terminal::{self, plain};
use crate::{Result, failed, flags, invalid, reported, show};

const GUIDELINES: &str = include_str!("../review-guidelines.md");

/// Find this project's base, agents, setup and check, try them, and save them
///
/// They are tried in a real worktree, and saved in your own config for this repository, where they
/// apply at once on any branch. Nothing is saved if setup fails, or if the check fails on the
/// branch and on its base, unless some tests pass and it names the others. On a terminal it offers
/// to push and to comment when a loop ends.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Write .review-loop/ for the team, to be committed
    #[arg(long)]
    shared: bool,
    /// Only write .review-loop/review-guidelines.md
    #[arg(long, conflicts_with_all = ["shared", "base", "agent", "check", "no_check", "setup", "no_setup", "copy", "detect"])]
    guidelines: bool,
    /// The branch that work merges into
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// The agent for every role [default: whichever are ready when a loop starts]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    #[command(flatten)]
    check: flags::Check,
    #[command(flatten)]
    setup: flags::Setup,
    /// An ignored file that the worktree needs; can be repeated
    #[arg(long, value_name = "PATH")]
    copy: Vec<String>,
    /// Guess the commands anew, in place of those that are saved
    #[arg(long)]
    detect: bool,
    /// Save the commands without trying them
    #[arg(long)]
    no_try: bool,
}

pub async fn run(session: &Session, args: Args) -> Result<Exit> {
    if args.guidelines {
        return guidelines_only(session);
    }
    let checkout = session.checkout()?;
    let head = checkout.require_head().map_err(reported)?;
    if args.shared && checkout.is_bare() {
        return Err(invalid("a bare repository has no files").hint("run this in a worktree"));
    }
    let mut options = FixOptions::default();
    (options.base, options.agent) = (args.base, args.agent);
    (options.check, options.setup) = (args.check.option(), args.setup.option());
    options.copy = flags::unless_default(args.copy);
    // What is being edited here must not be hidden by the base's version.
    options.trust_config = args.shared.then_some(true);
    let detected = Project::detect(&checkout, head)?;
    let given_commands = options.clone();
    if args.detect {
        take_detected(&mut options, &detected);
    }
    let request = session.start_request(&options)?;
    let mut project = Project::load(&request, &checkout)?;
    if args.detect {
        take_detected_packages(&mut project.resolved.settings, &detected, &given_commands);
    }
    let remarks = remarks(&project, &detected);
    project.warnings.iter().for_each(|warning| terminal::warn(warning));
    let base = match project.base {
        Ok(base) => base.commit,
        Err(error) if options.base.is_some() => return Err(error.into()),
        Err(_) => head.clone(),
    };
    let mut settings = project.resolved.settings;
    if settings.base.is_none() {
        settings.base = checkout.trunk(head).map_err(reported)?;
    }

    let agent_settings = rlctl_daemon::agent_settings(&session.env, &session.cwd, Some(&base))?;
    let roles = RoleAssignments::fix_roles(&settings, Mode::Fix);
    let agents =
        RoleAssignments::choose(&request, &settings, &roles, agent_settings).map_err(reported);
    describe(session, &settings, &agents, &remarks)?;
    let trials = if args.no_try {
        Vec::new()
    } else {
        trial::attempt(session, &checkout, &base, &settings).await?
    };

    // `.worktreeinclude` is read anew for each loop.
    settings.copy.retain(|path| !project.included.contains(path));
    let values = values(&settings, &options);
    let own = offer::sharing(session, &settings)?;
    if !own.is_empty() {
        save_project(session.home().config(), checkout.repo.main_worktree(), &own)
            .map_err(reported)?;
    }
    let saved = if args.shared {
        let file = share(&checkout.root, &values)?;
        warn_of_hidden(session, &checkout, &values)?;
        file
    } else {
        let file = session.home().config();
        save_project(file, checkout.repo.main_worktree(), &values).map_err(reported)?;
        file.to_owned()
    };

    let trial = |TrialRun { key, passed, on_base, took, tests, .. }: &TrialRun| {
        let seconds = took.as_secs_f64();
        json!({"key": key, "passed": passed, "on_base": on_base, "seconds": seconds, "tests": tests})
    };
    let report = json!({
        "file": saved.to_string_lossy(),
        "base": settings.base,
        "agents": agents.as_ref().ok().map(RoleAssignments::by_name),
        "setup": settings.setup,
        "check": settings.check,
        "packages": settings.packages,
        "copy": settings.copy,
        "siblings": settings.siblings,
        "candidates": detected.candidates.iter().map(|(check, _)| check).collect::<Vec<_>>(),
        "tried": trials.iter().map(trial).collect::<Vec<_>>(),
    });
    session.print(&report, |page| {
        page.line(format!("Saved in {}.", plain(&saved.to_string_lossy())));
        if args.shared {
            page.line(
                "Commit .review-loop/ to the base branch: a branch cannot set its own rules.",
            );
        }
        let next = if !settings.enabled {
            page.line("No loop starts here while `enabled = false`.");
            "rlctl config"
        } else if agents.is_ok() {
            "rlctl start"
        } else {
            "rlctl doctor"
        };
        page.field("next", style(next).cyan());
    })?;
    Ok(Exit::Success)
}

fn guidelines_only(session: &Session) -> Result<Exit> {
    let root = session.checkout().map_or(session.cwd.clone(), |checkout| checkout.root);
    let (file, is_new) = write_guidelines(&root)?;
    let name = file.to_string_lossy();
    let fate = if is_new { "Wrote" } else { "Kept the existing" };
    let report = json!({"file": name, "written": is_new});
    session.print(&report, |page| page.line(format!("{fate} {}.", plain(&name))))?;
    Ok(Exit::Success)
}

fn describe(
    session: &Session,
    settings: &Settings,
    agents: &Result<RoleAssignments>,
    remarks: &[String],
) -> Result<()> {
    agents.iter().flat_map(|agents| &agents.warnings).for_each(|warning| terminal::warn(warning));
    let or = |value: &Option<String>, none: &str| plain(value.as_deref().unwrap_or(none));
    session.say(|page| {
        page.line(style("Found").bold());
        page.field("base", or(&settings.base, "none; name one with `--base`"));
        match agents {
            Ok(agents) => page.field("agents", plain(&show::agents(&agents.by_name()))),
            Err(error) => page.field("agents", style(plain(&error.message)).yellow()),
        }
        let packages = settings.all_packages();
        let one_to_a_line = |commands: Vec<ShellCommand>| {
            commands.into_iter().map(|command| command.line).reduce(|all, next| all + "\n" + &next)
        };
        page.field("setup", or(&one_to_a_line(settings.setups(&packages)), "none"));
        let checks = one_to_a_line(settings.checks(&packages));
        page.field("check", or(&checks, "none; name one with `--check CMD`"));
        for remark in remarks {
            page.field("", style(plain(remark)).dim());
        }
        if !settings.copy.is_empty() {
            page.field("copy", plain(&settings.copy.join(", ")));
        }
        if !settings.siblings.is_empty() {
            page.field("siblings", plain(&settings.siblings.join(", ")));
        }
        page.blank();
    })
}

/// Sets `options` to what is detected now, where no flag has spoken.
fn take_detected(options: &mut FixOptions, detected: &Detected) {
    let command = |line: &Option<String>| flags::command(line.clone(), line.is_none());
    options.check = options.check.take().or_else(|| command(&detected.check));
    options.setup = options.setup.take().or_else(|| command(&detected.setup));
    options.copy = options.copy.take().or_else(|| flags::unless_default(detected.copy.clone()));
}

/// The same for the packages, which have no flag. A command that is `given` replaces theirs.
fn take_detected_packages(settings: &mut Settings, detected: &Detected, given: &FixOptions) {
    for (folder, found) in &detected.packages {
        let package = settings.packages.entry(folder.clone()).or_default();
        package.check = found.check.clone().filter(|_| given.check.is_none());
        package.setup = found.setup.clone().filter(|_| given.setup.is_none());
    }
}

/// Where the commands come from, and which others were found.
fn remarks(project: &Project, detected: &Detected) -> Vec<String> {
    let settings = &project.resolved.settings;
    let mut remarks: Vec<_> =
        project.detected_from.iter().map(|file| format!("guessed from {file}")).collect();
    let commands =
        [("setup", &settings.setup, &detected.setup), ("check", &settings.check, &detected.check)];
    for (key, kept, guess) in commands {
        let value = project.resolved.values.iter().find(|value| value.key == key);
        if let Some(origin @ Origin::File { .. }) = value.map(|value| &value.origin) {
            let other = guess.as_ref().filter(|_| guess != kept);
            let other = other.map(|guess| format!("; `--detect` takes `{guess}` instead"));
            remarks.push(format!("the {key} is kept from {origin}{}", other.unwrap_or_default()));
        }
    }
    let others =
        detected.candidates.iter().filter(|(check, _)| Some(check) != settings.check.as_ref());
    remarks
        .extend(others.map(|(check, file)| format!("{file} offers `{check}`; `--check` takes it")));
    remarks
}

/// The agent is saved only if it was asked for, so that one installed later is picked up.
fn values(settings: &Settings, options: &FixOptions) -> Vec<(String, Value)> {
    let command = |line: &Option<String>, asked: bool| match line {
        Some(line) => Some(Value::from(line)),
        None => asked.then(|| false.into()),
    };
    let list = |items: &[String]| (!items.is_empty()).then(|| Array::from_iter(items).into());
    let values = [
        ("base", settings.base.as_ref().map(Value::from)),
        ("agent", options.agent.as_ref().map(Value::from)),
        ("setup", command(&settings.setup, options.setup.is_some())),
        ("check", command(&settings.check, options.check.is_some())),
        ("copy", list(&settings.copy)),
    ];
    let mut values = Vec::from(values.map(|(key, value)| (key.to_owned(), value)));
    for (folder, package) in &settings.packages {
        let table = format!("packages.{}", Key::new(folder));
        values.push((format!("{table}.setup"), command(&package.setup, options.setup.is_some())));
        values.push((format!("{table}.check"), command(&package.check, options.check.is_some())));
    }
    values.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

/// What an earlier `init` saved for the user wins over the team's file.
fn warn_of_hidden(
    session: &Session,
    checkout: &Checkout,
    shared: &[(String, Value)],
) -> Result<()> {
    let file = session.home().config();
    let (_, own) = Layer::user(file, Some(checkout.repo.main_worktree())).map_err(reported)?;
    for own in resolve([own]).map_err(reported)?.values {
        let differs = |(key, value): &(String, Value)| {
            *key == own.key && value.as_str() != own.value.as_str()
        };
        if own.origin != Origin::Default && shared.iter().any(differs) {
            terminal::warn(&format!(
                "your own `{}` still applies to you ({})",
                own.key, own.origin
            ));
        }
    }
    Ok(())
}

fn share(root: &Path, values: &[(String, Value)]) -> Result<PathBuf> {
    let config = root.join(PROJECT_CONFIG);
    save_shared(&config, values).map_err(reported)?;
    write_guidelines(root)?;
    Ok(config)
}

/// Returns the file, and whether it is new.
fn write_guidelines(root: &Path) -> Result<(PathBuf, bool)> {
    let file = root.join(PROJECT_GUIDELINES);
    let is_new = file.symlink_metadata().is_err();
    if is_new {
        fs::create_dir_all(file.parent().unwrap_or(root))
            .and_then(|()| fs::write(&file, GUIDELINES))
            .map_err(|error| failed(format!("cannot write {}: {error}", file.display())))?;
    }
    Ok((file, is_new))
}
