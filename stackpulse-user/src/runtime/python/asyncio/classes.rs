//! What kind of object one is, by the name of its class. A stripped interpreter has no other sign.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use crate::runtime::python::objects::Objects;

const MAX_NAME: usize = 256;
const MAX_BASES: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// A coroutine or an asynchronous generator. It has a frame, and an `await` suspends it.
    Coroutine,
    /// It has a frame too, but may be suspended by a plain `yield`.
    Generator,
    /// Its first member is what is really awaited.
    Wrapper,
    Future,
    /// Its own members follow those of a future, whose size this is.
    Task(u64),
    Function,
    Method,
    Partial,
    Other,
}

/// Those that one reading has met, by their addresses.
#[derive(Default)]
pub struct Classes(RefCell<FxHashMap<u64, Class>>);

impl Classes {
    pub fn of(&self, objects: &Objects<'_>, object: u64) -> Option<Class> {
        let class = objects.pointer(object, objects.build.objects.object_type)?;
        if let Some(&known) = self.0.borrow().get(&class) {
            return Some(known);
        }
        read(objects, class).inspect(|&new| _ = self.0.borrow_mut().insert(class, new))
    }
}

fn read(objects: &Objects<'_>, class: u64) -> Option<Class> {
    let layout = &objects.build.tasks;
    let base = |class: &u64| objects.pointer(*class, layout.type_base);
    for class in std::iter::successors(Some(class), base).take(MAX_BASES) {
        return Some(
            match &*objects.memory.c_string(objects.pointer(class, layout.type_name)?, MAX_NAME)? {
                "coroutine" | "async_generator" => Class::Coroutine,
                "generator" => Class::Generator,
                "async_generator_asend"
                | "async_generator_athrow"
                | "anext_awaitable"
                | "coroutine_wrapper" => Class::Wrapper,
                "_asyncio.Future" => Class::Future,
                "_asyncio.Task" => {
                    Class::Task(objects.word(base(&class)?, objects.build.objects.type_size)?)
                }
                "function" => Class::Function,
                "method" => Class::Method,
                "functools.partial" => Class::Partial,
                _ => continue,
            },
        );
    }
    Some(Class::Other)
}
