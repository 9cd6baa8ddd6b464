//! The file that tells a service manager how to run the daemon.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::session::{Session, own_program};
use crate::{Result, failed, invalid};

/// Tells a file that may be overwritten from one that the user wrote.
const MARK: &str = "Written by `rlctl daemon install`, which overwrites it.";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The service manager [default: this system's]
    #[arg(long, value_enum, ignore_case = true)]
    manager: Option<Manager>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Manager {
    Systemd,
    Launchd,
}

pub fn run(session: &Session, args: Args) -> Result<()> {
    let native = if cfg!(target_os = "macos") { Manager::Launchd } else { Manager::Systemd };
    let service = Service::new(session)?;
    let folder = |name| session.env.get(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let home =
        || folder("HOME").ok_or_else(|| invalid("HOME is not set").hint("set it to your home"));
    let (file, text, commands) = match args.manager.unwrap_or(native) {
        Manager::Systemd => {
            let config = folder("XDG_CONFIG_HOME")
                .map_or_else(|| home().map(|home| home.join(".config")), Ok)?;
            let commands = [
                "systemctl --user daemon-reload",
                "systemctl --user enable rlctl",
                "systemctl --user restart rlctl",
                "loginctl enable-linger  # keeps it running while you are logged out",
            ];
            let file = config.join("systemd/user/rlctl.service");
            (file, service.unit(), commands.map(String::from).to_vec())
        }
        Manager::Launchd => {
            let file = home()?.join("Library/LaunchAgents/rlctl.plist");
            let quoted = shlex::try_quote(&text_of(&file)?).unwrap_or_default().into_owned();
            let commands = vec![
                "launchctl bootout gui/$(id -u)/rlctl 2>/dev/null".into(),
                format!("launchctl bootstrap gui/$(id -u) {quoted}"),
            ];
            (file, service.plist(), commands)
        }
    };
    let name = text_of(&file)?;
    if fs::read(&file).is_ok_and(|old| !String::from_utf8_lossy(&old).contains(MARK)) {
        return Err(invalid(format!("{name} exists, and rlctl did not write it"))
            .hint("move it away first"));
    }
    let written =
        file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&file, text));
    written.map_err(|error| failed(format!("cannot write {name}: {error}")))?;

    session.print(&json!({"file": name, "commands": commands}), |page| {
        page.line(format!("Wrote {name}. To enable it:"));
        commands.iter().for_each(|command| page.hang("  ", command));
    })
}

struct Service {
    program: String,
    args: Vec<String>,
    /// Only for the daemon's own reads with git. A run gets its caller's environment.
    path: String,
}

impl Service {
    fn new(session: &Session) -> Result<Self> {
        // Pass the paths explicitly: a service lacks the environment variables that chose them.
        let state = text_of(session.home().state())?;
        let config = text_of(session.home().config())?;
        let args = ["daemon", "run", "--take-over", "--state", &state, "--config", &config];
        Ok(Self {
            program: text_of(&lasting_program(session)?)?,
            args: args.map(String::from).to_vec(),
            path: text_of(session.env.get("PATH").map_or("/usr/bin:/bin", |path| path).as_ref())?,
        })
    }

    fn unit(&self) -> String {
        let quoted = |text: &str| {
            format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
        };
        let argument = |text: &str| quoted(&text.replace('$', "$$"));
        // systemd refuses some characters in a program's path, however they are quoted.
        let is_plain = |c: char| c.is_alphanumeric() || "/._-+@ ".contains(c);
        let program = match self.program.chars().all(is_plain) {
            true => quoted(&self.program),
            false => {
                format!("/bin/sh -c {} {}", argument(r#"exec "$0" "$@""#), argument(&self.program))
            }
        };
        let args = self.args.iter().map(|arg| argument(arg)).collect::<Vec<_>>().join(" ");
        let path = quoted(&format!("PATH={}", self.path));
        format!(
            "# {MARK}
[Unit]
Description=rlctl daemon

[Service]
ExecStart={program} {args}
Environment={path}
# The runs outlive the daemon, and the next one adopts them.
KillMode=process
OOMPolicy=continue
Restart=on-failure
RestartSec=1

[Install]
WantedBy=default.target
"
        )
    }

    fn plist(&self) -> String {
        let string = |text: &String| {
            let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            format!("<string>{text}</string>")
        };
        let args: Vec<_> = [&self.program].into_iter().chain(&self.args).map(string).collect();
        let args = args.join("\n    ");
        let path = string(&self.path);
        format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- {MARK} -->
<plist version="1.0">
<dict>
  <key>Label</key><string>rlctl</string>
  <key>ProgramArguments</key>
  <array>
    {args}
  </array>
  <key>EnvironmentVariables</key><dict><key>PATH</key>{path}</dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>AbandonProcessGroup</key><true/>
  <!-- Otherwise launchd slows the runs down, and allows only 256 open files. -->
  <key>ProcessType</key><string>Interactive</string>
  <key>SoftResourceLimits</key><dict><key>NumberOfFiles</key><integer>10240</integer></dict>
</dict>
</plist>
"#
        )
    }
}

/// This binary by its name on `PATH`, if it has one. A package manager's link outlasts an upgrade,
/// and the file behind it does not.
fn lasting_program(session: &Session) -> Result<PathBuf> {
    let own = own_program()?;
    let Ok(file) = own.canonicalize() else { return Ok(own) };
    let folders = session.env.get("PATH").into_iter().flat_map(std::env::split_paths);
    let mut entries = folders.filter(|path| path.is_absolute()).map(|folder| folder.join("rlctl"));
    Ok(entries.find(|entry| entry.canonicalize().is_ok_and(|path| path == file)).unwrap_or(own))
}

fn text_of(path: &Path) -> Result<String> {
    let text = path.to_str().filter(|text| !text.contains(char::is_control));
    text.map(Into::into).ok_or_else(|| {
        invalid(format!("a service's file cannot hold the path {path:?}"))
            .hint("use one in UTF-8, without control characters")
    })
}
