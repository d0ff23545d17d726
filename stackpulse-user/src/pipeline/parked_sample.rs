//! A sample that has left its ring before it could be unwound.

use crate::model::{FrameId, RawSample, Span, Truncation, UserContext, UserStack};

pub struct ParkedSample {
    /// Without its stacks, unless the user's is `None` or `Missing`.
    head: RawSample<'static>,
    /// They are made at once, since kernel code may come and go meanwhile.
    pub kernel_frames: Vec<FrameId>,
    user: Option<Box<CopiedStack>>,
}

struct CopiedStack {
    /// Without what it borrows.
    context: UserContext<'static>,
    memory: Vec<(u64, Box<[u8]>)>,
    interpreted: Box<[u8]>,
}

/// What a sample takes besides its stack, roughly.
const OVERHEAD_BYTES: usize = 512;

impl ParkedSample {
    /// If the user stack is larger than `room`, the sample goes on without it.
    pub fn new(sample: &RawSample<'_>, kernel_frames: &[FrameId], room: usize) -> Self {
        let (mut user, mut head_user) = (None, UserStack::Missing(Truncation::Backlog));
        match sample.user {
            UserStack::None => head_user = UserStack::None,
            UserStack::Missing(reason) => head_user = UserStack::Missing(reason),
            UserStack::Copied(context) if stack_bytes(context) <= room => {
                user = Some(Box::new(CopiedStack {
                    context: UserContext { memory: &[], interpreted: &[], reads: None, ..*context },
                    memory: context.memory.iter().map(|it| (it.address, it.bytes.into())).collect(),
                    interpreted: context.interpreted.into(),
                }));
            }
            // Only an import has chains, and it waits for its files.
            UserStack::Copied(_) | UserStack::Chain { .. } => {}
        }
        let head = RawSample { kernel: &[], user: head_user, ..*sample };
        Self { head, kernel_frames: kernel_frames.into(), user }
    }

    pub fn time_ns(&self) -> u64 {
        self.head.time_ns
    }

    /// Those of its user stack.
    pub fn bytes(&self) -> usize {
        self.user.as_ref().map_or(0, |user| {
            let memory = user.memory.iter().map(|(_, bytes)| bytes.len());
            OVERHEAD_BYTES + user.interpreted.len() + memory.sum::<usize>()
        })
    }

    /// Shows `visit` the sample as it came, but for its kernel stack.
    pub fn with_raw<T>(&self, visit: impl FnOnce(&RawSample<'_>) -> T) -> T {
        let Some(user) = &self.user else { return visit(&self.head) };
        let spans = user.memory.iter().map(|(address, bytes)| Span { address: *address, bytes });
        let memory: Vec<Span<'_>> = spans.collect();
        let context =
            UserContext { memory: &memory, interpreted: &user.interpreted, ..user.context };
        visit(&RawSample { user: UserStack::Copied(&context), ..self.head })
    }
}

fn stack_bytes(context: &UserContext<'_>) -> usize {
    let memory = context.memory.iter().map(|span| span.bytes.len());
    OVERHEAD_BYTES + context.interpreted.len() + memory.sum::<usize>()
}
