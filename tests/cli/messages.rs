//! No message shows a password, or lets a user's text steer the terminal.

use crate::support::Folder;

#[test]
fn a_password_is_hidden_wherever_its_address_is_given() {
    let here = Folder::new();
    here.write("log.sql", "SELECT 1 FROM t;");
    for command in [
        "key towns --plan @",
        "key towns --areas @",
        "key towns --rejects @",
        "key towns --partitions @",
        "key towns @",
        "plan towns -o @",
        "lake advise @ --data towns",
        "lake advise log.sql --data towns --layout @",
        "lake write towns --to @",
        "lake write towns --to lake --layout @",
        "lake check @",
        "compare towns --report @",
        "consume towns -F @",
        "@",
    ] {
        for password in ["hunter2", "hun/ter2", "hun ter2@x"] {
            let address = format!("'redis://me:{password}@127.0.0.1:1/a'");
            let run = here.shell(&format!("$0 {}", command.replace('@', &address)));
            assert!(run.status != 0 && !run.err.is_empty(), "{command}");
            assert!(!run.err.contains("hun") && !run.err.contains("ter2"), "{}", run.err);
        }
    }
}

#[test]
fn a_names_escapes_are_shown_and_not_obeyed() {
    let here = Folder::new();
    here.write("t.csv", "lat,lon,a\x1b[2Jb\n1,2,x\n");
    for command in [
        "lake write t.csv --to lake --by c",
        "lake write t.csv --to lake --by \x1b[2J",
        "key \x1b[2J",
    ] {
        let run = here.run(command).fails(if command.starts_with("key") { 1 } else { 2 }, "[2J");
        assert!(!run.err.contains('\x1b'), "{:?}", run.err);
    }
}
