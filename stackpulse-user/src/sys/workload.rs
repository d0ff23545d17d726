//! The name of a pod's controller, which is the pod's without what Kubernetes has added.

/// Hashes and random endings are made of these, so that they spell no words.
/// <https://github.com/kubernetes/apimachinery/blob/master/pkg/util/rand/rand.go>
const GENERATED: &str = "bcdfghjklmnpqrstvwxz2456789";
const RANDOM_LEN: usize = 5;
/// A longer name loses the end of what precedes its random ending.
/// <https://github.com/kubernetes/apiserver/blob/master/pkg/storage/names/generate.go>
const MAX_GENERATED_LEN: usize = 63;

/// A pod without a controller is a workload of its own.
pub fn name<'a>(pod: &'a str, container: &'a str, cgroup: &str) -> &'a str {
    if is_static(cgroup) {
        // The node's name follows the manifest's, which is mostly that of its container.
        let is_prefix = pod.strip_prefix(container).is_some_and(|rest| rest.starts_with('-'));
        return if is_prefix { container } else { pod };
    }
    // A word such as `httpd` only looks random.
    let is_random =
        |word: &str| word.len() == RANDOM_LEN && is_generated(word) && word != container;
    if let Some(owner) = strip_word(pod, is_random) {
        // A Deployment adds a hash of 32 bits, and a CronJob the minutes since 1970.
        let is_hash = |word: &str| (6..=10).contains(&word.len()) && is_generated(word);
        let is_minutes = |word: &str| word.len() == 8 && is_number(word) && !word.starts_with("20");
        return strip_word(owner, |word| is_hash(word) || is_minutes(word)).unwrap_or(owner);
    }
    if pod.len() == MAX_GENERATED_LEN
        && let Some((owner, ending)) = pod.split_at_checked(MAX_GENERATED_LEN - RANDOM_LEN)
        && is_generated(ending)
    {
        return strip_word(owner, |word| word.len() <= 10 && is_generated(word)).unwrap_or(owner);
    }
    // A StatefulSet numbers its pods.
    strip_word(pod, is_number).unwrap_or(pod)
}

/// The uid of a pod from a file on the node is a hash, without the dashes of a UUID.
fn is_static(cgroup: &str) -> bool {
    let mut uids = cgroup.split(['/', '-', '.', ':']).filter_map(|word| word.strip_prefix("pod"));
    uids.any(|uid| uid.len() == 32 && uid.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

fn strip_word(name: &str, fits: impl Fn(&str) -> bool) -> Option<&str> {
    name.rsplit_once('-').filter(|(rest, word)| !rest.is_empty() && fits(word)).map(|it| it.0)
}

fn is_generated(word: &str) -> bool {
    word.chars().all(|c| GENERATED.contains(c))
}

fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_controllers_additions_are_taken_off() {
        let cgroup = "/kubepods/pod0f5d2c1e-7a3b-4c8d-9e6f-1a2b3c4d5e6f/x";
        let long = "a".repeat(53);
        for (pod, expected) in [
            ("check-out-7d9f8b6c5d-x2k4q", "check-out"),
            ("coredns-5d78c9869-zzzzz", "coredns"),
            ("kube-proxy-b8xkt", "kube-proxy"),
            ("node-dns-b8xkt", "node-dns"),
            ("backup-29561310-q7w2n", "backup"),
            ("migrate-20260314-q7w2n", "migrate-20260314"),
            ("postgres-12", "postgres"),
            ("nginx-proxy", "nginx-proxy"),
            ("my-httpd", "my-httpd"),
            ("debug", "debug"),
            ("-0", "-0"),
            (&format!("{long}-7d9fx2k4q"), &long),
            (&format!("{long}aaaaax2k4q"), &format!("{long}aaaaa")),
        ] {
            assert_eq!(name(pod, "httpd", cgroup), expected);
        }
    }

    #[test]
    fn a_static_pod_loses_its_nodes_name() {
        let cgroup = format!("/kubepods.slice/kubepods-pod{}.slice/x.scope", "0f".repeat(16));
        assert_eq!(name("etcd-ip-10-0-0-7", "etcd", &cgroup), "etcd");
        assert_eq!(name("proxy-node-7", "envoy", &cgroup), "proxy-node-7");
    }
}
