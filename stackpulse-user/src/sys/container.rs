//! The names of containers, from the files of the kubelet and of Docker. No API is asked.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};
use std::path::Path;

use serde::Deserialize;

use super::root::open_regular;
use super::workload;
use crate::model::{LabelSet, Thread};

const KUBELET_LINKS: &str = "var/log/containers";
const DOCKER_CONTAINERS: &str = "var/lib/docker/containers";
/// Most of Docker's file is the container's environment.
const MAX_DOCKER_FILE: u64 = 8 << 20;
/// So much of an id tells containers apart, as in `docker ps`.
const SHORT_ID: usize = 12;

/// The labels of container `id` in `cgroup`, on the host whose root is `root`. It fails on a host
/// where they cannot come later either.
pub fn labels(root: &Path, id: &str, cgroup: &str) -> io::Result<Option<LabelSet>> {
    let linked = from_kubelet(root, id, cgroup);
    match linked {
        Ok(Some(_)) => linked,
        _ => from_docker(root, id, cgroup).map_or(linked, |labels| Ok(Some(labels))),
    }
}

pub fn is_in_pod(cgroup: &str) -> bool {
    cgroup.contains("kubepods")
}

/// For any runtime, the kubelet names a link `POD_NAMESPACE_CONTAINER-ID.log`. To stay within 255
/// bytes it cuts the id.
/// <https://github.com/kubernetes/kubernetes/blob/21d53d4b80a9b7b93b421f456a5bce55f9e4bf3d/pkg/kubelet/kuberuntime/legacy.go>
fn from_kubelet(root: &Path, id: &str, cgroup: &str) -> io::Result<Option<LabelSet>> {
    let parse = |name: &str| {
        let (names, own_id) = name.strip_suffix(".log")?.rsplit_once('-')?;
        if own_id.len() < SHORT_ID || !id.starts_with(own_id) {
            return None;
        }
        let (pod, rest) = names.split_once('_')?;
        let (namespace, container) = rest.split_once('_')?;
        Some(of_pod([namespace, pod, container], cgroup))
    };
    let mut links = root.join(KUBELET_LINKS).read_dir()?.flatten();
    Ok(links.find_map(|link| parse(link.file_name().to_str()?)))
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerContainer {
    name: String,
    config: DockerConfig,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerConfig {
    labels: Option<BTreeMap<String, String>>,
}

/// Docker writes this file before it starts the container.
fn from_docker(root: &Path, id: &str, cgroup: &str) -> Option<LabelSet> {
    let file = open_regular(root.join(DOCKER_CONTAINERS).join(id).join("config.v2.json")).ok()?;
    let DockerContainer { name, config } =
        serde_json::from_reader(BufReader::new(file.take(MAX_DOCKER_FILE))).ok()?;
    let label = |key: &str| Some(config.labels.as_ref()?.get(key)?.as_str());
    let in_pod = ["pod.namespace", "pod.name", "container.name"];
    if let [Some(namespace), Some(pod), Some(container)] =
        in_pod.map(|key| label(&format!("io.kubernetes.{key}")))
    {
        return Some(of_pod([namespace, pod, container], cgroup));
    }
    let service = label("com.docker.compose.service").or(label("com.docker.swarm.service.name"));
    let name = (Thread::CONTAINER_NAME, name.trim_start_matches('/'));
    Some(service.map(|it| (Thread::WORKLOAD, it)).into_iter().chain([name]).collect())
}

fn of_pod([namespace, pod, container]: [&str; 3], cgroup: &str) -> LabelSet {
    LabelSet::from_iter([
        (Thread::NAMESPACE, namespace),
        (Thread::POD, pod),
        (Thread::CONTAINER_NAME, container),
        (Thread::WORKLOAD, workload::name(pod, container, cgroup)),
    ])
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn found(root: &Path, id: &str) -> String {
        let labels = labels(root, id, "").unwrap().unwrap_or_default();
        let pairs = labels.pairs().iter().map(|(key, value)| format!("{key}={value}"));
        pairs.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_link_of_the_kubelet_names_its_container_even_if_it_is_cut() {
        let root = tempfile::tempdir().unwrap();
        let [web, cut, other] = ["a1", "b2", "c3"].map(|it| it.repeat(32));
        assert!(labels(root.path(), &web, "").is_err());
        let folder = root.path().join(KUBELET_LINKS);
        fs::create_dir_all(&folder).unwrap();
        for name in [
            format!("web-7d9f8b6c5d-x2k4q_my-shop_side-car-{web}.log"),
            format!("db-0_shop_db-{}.log", &cut[..20]),
            format!("odd-{other}.log"),
            "short_shop_app-c3.log".into(),
        ] {
            std::os::unix::fs::symlink("/gone", folder.join(name)).unwrap();
        }
        assert_eq!(
            found(root.path(), &web),
            "container_name=side-car namespace=my-shop pod=web-7d9f8b6c5d-x2k4q workload=web"
        );
        assert_eq!(
            found(root.path(), &cut),
            "container_name=db namespace=shop pod=db-0 workload=db"
        );
        assert_eq!(found(root.path(), &other), "");
    }

    #[test]
    fn dockers_file_names_its_container() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join(DOCKER_CONTAINERS).join("id");
        fs::create_dir_all(&folder).unwrap();
        let in_pod = r#"{"io.kubernetes.pod.namespace": "shop", "io.kubernetes.pod.name": "db-0",
            "io.kubernetes.container.name": "pg"}"#;
        for (labels, expected) in [
            ("null", "container_name=till-1"),
            (r#"{"com.docker.compose.service": "till"}"#, "container_name=till-1 workload=till"),
            (in_pod, "container_name=pg namespace=shop pod=db-0 workload=db"),
        ] {
            let file = format!(r#"{{"Config":{{"Env":[],"Labels":{labels}}},"Name":"/till-1"}}"#);
            fs::write(folder.join("config.v2.json"), file).unwrap();
            assert_eq!(found(root.path(), "id"), expected);
        }
        fs::write(folder.join("config.v2.json"), "{").unwrap();
        assert!(labels(root.path(), "id", "").is_err());
    }
}
