//! Whose code a function is, as far as its name and its paths tell.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use super::code::Kind;
use crate::model::Language;

/// The further down, the more likely that the reader can change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Kernel,
    /// The C library, or a language's runtime or standard library.
    Runtime,
    /// An installed package or library.
    Dependency,
    Program,
}

/// For the tables of known names. They may have white space and comments.
pub(super) fn table(pattern: &str) -> Regex {
    let regex = RegexBuilder::new(pattern).unicode(false).ignore_whitespace(true).build();
    regex.expect("the tables are valid")
}

static RUNTIME_IMAGES: LazyLock<Regex> = LazyLock::new(|| {
    table(
        r"^\[vdso\]$ | /ld-[^/]*$
        | /lib(c|m|dl|rt|pthread|gcc_s|gomp|omp|stdc\+\+|c\+\+|uv)[-.][^/]*$
        | /(lib)?(python|ruby|perl|php|node)[\d.]*t?(\.so[\d.]*)?$ | /lib-dynload/
        | /php-(fpm|cgi)[\d.]*$ | /opcache\.so$
        | /java$ | /lib(jvm|java|jli|nio|net|zip|jimage|verify|management)\.so$",
    )
});

/// What is linked or inlined into the program itself.
static RUNTIME_FUNCTIONS: LazyLock<Regex> = LazyLock::new(|| {
    table(
        r"^(__|_IO_|_?Py[A-Z_]|pthread_|sem_|futex_|lll_)
        | ^(_start|start_thread|clone3?|syscall|(clock_)?nanosleep|u?sleep|pause)$
        | ^(p?poll|p?select|epoll_p?wait|accept4?|waitpid|wait4|read|write|recv|send|fsync)$
        | ^[<&]*(std|core|alloc)::
        # PostgreSQL
        | ^(WaitLatch\w*|WaitEventSetWait\w*|PGSemaphore\w+)$
        # Allocators
        | ^(_?(rjem|je|mi)_|tcmalloc::|operator\ new) | ^(tc_|_int_|sys)?(m|c|re)alloc$
        # Go
        | ^(runtime|internal|syscall|sync|time|os|io|bufio|net|context|database|crypto)[./]",
    )
});

static RUNTIME_JIT_CODE: LazyLock<Regex> = LazyLock::new(|| {
    table(r"(^|[\ L])(java|jdk|sun)[./] | \bnode: | ^(Builtin|BytecodeHandler|Interpreter|Stub|\[)")
});

/// A class does not tell its jar, so the JVM's libraries go by their packages.
static JAVA_RUNTIME: LazyLock<Regex> = LazyLock::new(|| {
    table(
        r"^(java|javax|jdk|sun|com\.sun\.(crypto|net|org|jmx|proxy)|kotlin|scala|clojure|groovy)\.",
    )
});

static JAVA_DEPENDENCIES: LazyLock<Regex> = LazyLock::new(|| {
    table(
        r"^(jakarta|kotlinx|akka|reactor|okhttp3|okio|ch\.qos|redis\.clients|oracle\.jdbc)\.
        | ^org\.(apache|eclipse|springframework|hibernate|jboss|glassfish|slf4j|junit|postgresql|h2)\.
        | ^io\.(netty|grpc|vertx|undertow|quarkus|micronaut|micrometer|opentelemetry|ktor|reactivex)\.
        | ^com\.(google\.(common|gson|protobuf|inject)|fasterxml|zaxxer|mysql|mongodb)\.",
    )
});

static RUNTIME_FILES: LazyLock<Regex> = LazyLock::new(|| {
    table(
        r"/lib(64)?/python3[^/]*/ | ^<frozen | ^node: | ^/rustc/ | /include/c\+\+/ | /sysdeps/ | ^\./nptl/
        | /(lib(64)?|share)/(ruby|rubygems)/ | ^<internal:",
    )
});

static DEPENDENCIES: LazyLock<Regex> = LazyLock::new(|| {
    table(
        r"/(site-packages|dist-packages|node_modules|\.cargo/registry|pkg/mod)/
        | /vendor/.*\.php$ | ^/usr/share/php/
        | /gems/[^/]+-[\da-f][^/]*/ | /(vendor|site)_ruby/
        | ^/usr/include/(boost|absl)/ | ^(/usr)?/lib(64)?/.*\.so[\d.]*$",
    )
});

/// The interpreter's functions that only pass a call on, and the kernel's.
static CALL_PLUMBING: LazyLock<Regex> = LazyLock::new(|| {
    table(
        r"^_?Py(Object|Vectorcall|Function|Eval)_\w*(Call|call|Vector|Eval)
        | ^(cfunction|method|type|slot_tp)_(vector)?call | ^(do_call_core|call_function)$
        | ^(entry_SYSCALL|do_syscall_64|x64_sys_call|asm_exc_|el0t?_|do_el0_|invoke_syscall)",
    )
});

pub fn is_call_plumbing(name: &str) -> bool {
    CALL_PLUMBING.is_match(name.as_bytes())
}

impl Origin {
    /// `file` is the source file, and `image` the path of the program or library. Either may be empty.
    pub(super) fn of(kind: Kind, name: &str, file: &str, image: &str) -> Self {
        let is = |table: &Regex, text: &str| table.is_match(text.as_bytes());
        let is_java = image == Language::Java.image();
        let has_builtins = [Language::Php.image(), Language::Ruby.image()].contains(&image);
        match kind {
            Kind::Kernel | Kind::Marker => Self::Kernel,
            Kind::Native if is(&RUNTIME_IMAGES, image) || is(&RUNTIME_FUNCTIONS, name) => {
                Self::Runtime
            }
            Kind::Native if is(&DEPENDENCIES, image) => Self::Dependency,
            Kind::Jit if image == "[jvm]" || is(&RUNTIME_JIT_CODE, name) => Self::Runtime,
            Kind::Interpreted if is_java && is(&JAVA_RUNTIME, name) => Self::Runtime,
            Kind::Interpreted if is_java && is(&JAVA_DEPENDENCIES, name) => Self::Dependency,
            // A generated function's name may end in its file.
            Kind::Jit if is(&DEPENDENCIES, name) => Self::Dependency,
            // A built-in function.
            Kind::Interpreted if file.is_empty() && has_builtins => Self::Runtime,
            _ if is(&DEPENDENCIES, file) => Self::Dependency,
            _ if is(&RUNTIME_FILES, file) => Self::Runtime,
            // The launcher that an installer writes, such as `bin/gunicorn`.
            Kind::Interpreted
                if (name.starts_with("<module>") || name.starts_with("<main>"))
                    && file.rsplit('/').nth(1) == Some("bin") =>
            {
                Self::Dependency
            }
            _ => Self::Program,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Kind::{Interpreted, Jit, Native};
    use super::Origin::{self, Dependency, Program, Runtime};

    #[test]
    fn each_language_has_its_runtime_its_dependencies_and_its_program() {
        for (kind, name, file, image, origin) in [
            (Native, "libc.so.6+0x85f16", "", "/usr/lib/x86_64-linux-gnu/libc.so.6", Runtime),
            (Native, "PQexec", "", "/usr/lib/x86_64-linux-gnu/libpq.so.5.15", Dependency),
            (Native, "aeMain", "", "/usr/bin/redis-server", Program),
            (Native, "PostmasterMain", "", "/usr/lib/postgresql/15/bin/postgres", Program),
            (Native, "pthread_mutex_lock", "", "/srv/static", Runtime),
            (Native, "lock", "/usr/include/c++/12/bits/std_mutex.h", "/srv/shop", Runtime),
            (Native, "std::sync::mutex::Mutex<T>::lock", "", "/srv/shop", Runtime),
            (Native, "tokio::park", "/u/.cargo/registry/src/a/park.rs", "/srv/shop", Dependency),
            (Native, "sync.(*Mutex).Lock", "", "/srv/shop", Runtime),
            (Native, "main.reserve", "/src/main.go", "/srv/shop", Program),
            (Native, "acquire_timed", "", "/v/lib/libpython3.12.so.1.0", Runtime),
            (Interpreted, "get", "/usr/lib/python3.11/queue.py", "", Runtime),
            (Interpreted, "get", "/v/lib/python3.12/site-packages/a/b.py", "", Dependency),
            (Interpreted, "<module> (gunicorn)", "/v/bin/gunicorn", "", Dependency),
            (Interpreted, "reserve", "/srv/app.py", "/usr/bin/python3.11", Program),
            (Interpreted, "PDO::query", "", "[php]", Runtime),
            (
                Interpreted,
                "Twig\\Lexer::lex",
                "/srv/vendor/twig/twig/Lexer.php",
                "[php]",
                Dependency,
            ),
            (Interpreted, "Shop\\reserve", "/srv/src/stock.php", "[php]", Program),
            (Native, "fpm_run", "", "/usr/sbin/php-fpm8.2", Runtime),
            (Interpreted, "Array#each", "", "[ruby]", Runtime),
            (Interpreted, "Set#add", "/usr/lib/ruby/3.1.0/set.rb", "[ruby]", Runtime),
            (Interpreted, "Rack#call", "/v/lib/ruby/gems/3.4.0/gems/rack-3.1/a.rb", "", Dependency),
            (Interpreted, "Gem#cut", "/srv/app/gems/diamond/gem.rb", "[ruby]", Program),
            (Jit, "void java.lang.Object.wait(long)", "", "[jit]", Runtime),
            (Interpreted, "java.util.HashMap.get", "java/util/HashMap.java", "[java]", Runtime),
            (Interpreted, "io.netty.channel.Channel.read", "", "[java]", Dependency),
            (Interpreted, "com.shop.Cart.total", "com/shop/Cart.kt", "[java]", Program),
            (Jit, "vtable chunks", "", "[jvm]", Runtime),
            (Jit, "void shop.Stock.reserve()", "", "[jit]", Program),
        ] {
            assert_eq!(Origin::of(kind, name, file, image), origin, "{name}");
        }
    }
}
