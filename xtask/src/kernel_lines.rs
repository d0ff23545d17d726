//! Records a stock kernel with Debian's debug files, and compares each address with addr2line.

use std::fmt::Write;
use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use stackpulse_tests::lines::{self, Location};
use stackpulse_tests::program;

use crate::guest::{self, Guest};
use crate::shell::{Run, apt, command};

const MODULES: [&str; 2] = ["lz4hc_compress", "zram"];

/// Compresses into a RAM disk, and records that once in the open and once with the kernel's addresses
/// hidden. The load is no child of the recorder, or its CPU time would count as that one's.
const SCRIPT: &str = r"
set -e
/sbin/modprobe -a lz4hc_compress zram
echo lz4hc >/sys/block/zram0/comp_algorithm; echo 64M >/sys/block/zram0/disksize
for module in lz4hc_compress zram; do cp -r /sys/module/$module/sections /out/$module; done
sh -c 'while :; do dd if=/bin/busybox of=/dev/zram0 bs=1M conv=fsync 2>/dev/null; done' &
for hidden in 0 2; do
    echo $hidden >/proc/sys/kernel/kptr_restrict
    ./time -a -o /out/costs -f '%e %U %S %M' \
        ./stackpulse-user -q -F 499 --no-user -d 8s -o /out/$hidden.pb.gz --pid $!
done
";

/// Of one recording of eight seconds, by the guest's clock.
pub struct Cost {
    pub elapsed_s: f64,
    pub cpu_s: f64,
    pub rss_mb: f64,
}

impl Cost {
    fn parse(line: &str) -> Result<Self> {
        let numbers: Vec<f64> = line.split(' ').map(str::parse).collect::<Result<_, _>>()?;
        let [elapsed_s, user_s, system_s, rss_kb] = numbers[..] else { bail!("no cost in {line}") };
        Ok(Self { elapsed_s, cpu_s: user_s + system_s, rss_mb: rss_kb / 1024.0 })
    }
}

pub fn run() -> Result<()> {
    command("cargo build --quiet --locked --workspace --bins").run()?;
    check(&program()).map(drop)
}

/// Fails if `program` names an address wrongly. Returns the costs of its two recordings.
pub fn check(program: &Path) -> Result<Vec<Cost>> {
    apt(&format!("{} binutils time", guest::PACKAGES))?;
    let (guest, share, out) = (Guest::Linux6_12, tempfile::tempdir()?, tempfile::tempdir()?);
    fs::copy(program, share.path().join("stackpulse-user"))?;
    // The `time` of busybox 1.35 takes the peak RSS for pages, and so shows four times as much.
    fs::copy("/usr/bin/time", share.path().join("time"))?;
    let debug = guest.script("debug-files.sh").args(MODULES).read()?;
    let mut boot = guest.script("boot.sh");
    // The guest's clock counts the instructions of all its CPUs, so only with one are CPU times true.
    boot.arg(share.path()).arg(SCRIPT).env("VM_CPUS", "1");
    boot.env("VM_DEBUG", &debug).env("VM_OUT", out.path()).run()?;

    let out = out.path();
    let find = |name: &str| command("find").arg(&debug).args(["-name", name]).read();
    let text = |list: &Path| {
        let list = fs::read_to_string(list)?;
        let line = list.lines().find(|line| line.ends_with(" _stext")).context("no _stext")?;
        anyhow::Ok(u64::from_str_radix(&line[..16], 16)?)
    };
    let text = text(find("System.map-*")?.as_ref())?;
    let [open, hidden] = ["0.pb.gz", "2.pb.gz"].map(|name| lines::of_pprof(&out.join(name)));

    let mut wrong = 0;
    for module in MODULES {
        let ours = open.iter().filter(|location| location.image == format!("[{module}]"));
        let place = |address| lines::in_section(&out.join(module), address);
        wrong += compare(module, &find(&format!("{module}.ko"))?, ours, place)?;
    }
    let in_core = |location: &&Location| location.image == "[kernel]";
    for (title, all) in [("vmlinux", &open), ("vmlinux, with hidden addresses", &hidden)] {
        let place = |offset| (String::new(), text + offset);
        wrong += compare(title, &find("vmlinux-*")?, all.iter().filter(in_core), place)?;
    }
    ensure!(wrong == 0, "{wrong} addresses differ");
    fs::read_to_string(out.join("costs"))?.lines().map(Cost::parse).collect()
}

/// One of [`Location::lines`].
#[derive(PartialEq, Eq)]
struct Line<'a> {
    function: &'a str,
    file: &'a str,
    number: &'a str,
}

fn parse(lines: &[String]) -> Option<Vec<Line<'_>>> {
    let lines = lines.iter().map(|text| {
        let (function, place) = text.split_once(' ')?;
        let (file, number) = place.rsplit_once(':')?;
        Some(Line { function, file, number })
    });
    lines.collect()
}

/// What is known of addr2line 2.40 that explains a difference.
fn quirk(ours: &[String], theirs: &[String]) -> Option<&'static str> {
    let (ours, theirs) = (parse(ours)?, parse(theirs)?);
    let all = |agree: &dyn Fn(&Line<'_>, &Line<'_>) -> bool| {
        ours.len() == theirs.len() && ours.iter().zip(&theirs).all(|(one, other)| agree(one, other))
    };
    let is_header = |line: &Line<'_>| Path::new(line.file).extension().is_some_and(|it| it == "h");
    let function = ours.first()?.function;
    if theirs.first()?.function.strip_prefix("__pfx_") == Some(function) {
        Some("it names the padding before the function")
    } else if function.starts_with("__x86_")
        && all(&|one, other| is_header(one) && *one == Line { function: one.function, ..*other })
    {
        Some("it takes another alias of a thunk")
    } else if all(&|one, other| {
        let is_unit = is_header(one) && !is_header(other);
        one == other || (is_unit && *one == Line { file: one.file, ..*other })
    }) {
        Some("it takes DWARF 5's first header for the unit's own file")
    } else {
        None
    }
}

/// Returns how many addresses differ for no known reason. `place` gives an address's section, if any, and its offset.
fn compare<'a>(
    title: &str,
    file: &str,
    locations: impl Iterator<Item = &'a Location>,
    place: impl Fn(u64) -> (String, u64),
) -> Result<usize> {
    let mut placed: Vec<_> = locations.map(|ours| (place(ours.address), ours)).collect();
    ensure!(!placed.is_empty(), "no sample is in {title}");
    placed.sort_by(|one, other| one.0.cmp(&other.0));
    let mut wrong = 0;
    for group in placed.chunk_by(|one, other| one.0.0 == other.0.0) {
        let (input, mut offsets) = (tempfile::NamedTempFile::new()?, String::new());
        group.iter().try_for_each(|((_, offset), _)| writeln!(offsets, "{offset:x}"))?;
        fs::write(&input, offsets)?;
        let section = Some(&group[0].0.0).filter(|name| !name.is_empty());
        let mut addr2line = command("addr2line -afi -e");
        addr2line.arg(file).args(section.map(|name| format!("--section={name}")));
        let theirs = lines::of_addr2line(&addr2line.stdin(File::open(&input)?).read()?);
        for ((_, offset), ours) in group.iter().filter(|((_, at), ours)| ours.lines != theirs[at]) {
            let quirk = quirk(&ours.lines, &theirs[offset]);
            let verdict = quirk.unwrap_or("WRONG");
            println!("{offset:#x}, {verdict}: ours {:?}, theirs {:?}", ours.lines, theirs[offset]);
            wrong += usize::from(quirk.is_none());
        }
    }
    let inlined = placed.iter().filter(|(_, ours)| ours.lines.len() > 1).count();
    println!("{title}: {} addresses, {inlined} with inlined frames, {wrong} wrong", placed.len());
    Ok(wrong)
}
