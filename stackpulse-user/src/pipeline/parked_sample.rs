//! A sample that has left its ring before it could be unwound.

use crate::model::{
    Detail, FrameId, LabelSet, RawSample, Span, Truncation, UserContext, UserStack, Wake,
};

pub struct ParkedSample {
    /// Without its labels and its wake, and without its stacks unless the user's is `None` or `Missing`.
    head: RawSample<'static>,
    labels: Option<LabelSet>,
    wake: Option<Wake>,
    /// They are made at once, since kernel code may come and go meanwhile.
    pub kernel_frames: Vec<FrameId>,
    user: Option<Box<CopiedStack>>,
}

struct CopiedStack {
    /// Without what it borrows.
    context: UserContext<'static>,
    memory: Vec<(u64, Box<[u8]>)>,
    /// As [`collected`] has them.
    collected: [Box<[u8]>; 4],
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
                    context: UserContext {
                        memory: &[],
                        interpreted: &[],
                        activations: &[],
                        go_labels: &[],
                        span: &[],
                        reads: None,
                        ..*context
                    },
                    memory: context.memory.iter().map(|it| (it.address, it.bytes.into())).collect(),
                    collected: collected(context).map(Into::into),
                }));
            }
            // Only an import has chains, and it waits for its files.
            UserStack::Copied(_) | UserStack::Chain { .. } => {}
        }
        let Detail { duration_ns, count, labels, tag, futex, wake, leaf } = sample.detail;
        let detail = Detail { duration_ns, count, labels: None, tag, futex, wake: None, leaf };
        let head = RawSample { detail, kernel: &[], user: head_user, ..*sample };
        Self {
            head,
            labels: labels.cloned(),
            wake: wake.copied(),
            kernel_frames: kernel_frames.into(),
            user,
        }
    }

    pub fn time_ns(&self) -> u64 {
        self.head.time_ns
    }

    /// Those of its user stack.
    pub fn bytes(&self) -> usize {
        self.user.as_ref().map_or(0, |user| {
            let memory = user.memory.iter().map(|(_, bytes)| bytes.len());
            OVERHEAD_BYTES
                + user.collected.iter().map(|bytes| bytes.len()).chain(memory).sum::<usize>()
        })
    }

    /// Shows `visit` the sample as it came, but for its kernel stack.
    pub fn with_raw<T>(&self, visit: impl FnOnce(&RawSample<'_>) -> T) -> T {
        let detail =
            Detail { labels: self.labels.as_ref(), wake: self.wake.as_ref(), ..self.head.detail };
        let head = RawSample { detail, ..self.head };
        let Some(user) = &self.user else { return visit(&head) };
        let spans = user.memory.iter().map(|(address, bytes)| Span { address: *address, bytes });
        let memory: Vec<Span<'_>> = spans.collect();
        let [interpreted, activations, go_labels, span] = user.collected.each_ref().map(|it| &**it);
        let context = UserContext {
            memory: &memory,
            interpreted,
            activations,
            go_labels,
            span,
            ..user.context
        };
        visit(&RawSample { user: UserStack::Copied(&context), ..head })
    }
}

/// What BPF has collected for runtimes.
fn collected<'a>(context: &UserContext<'a>) -> [&'a [u8]; 4] {
    [context.interpreted, context.activations, context.go_labels, context.span]
}

fn stack_bytes(context: &UserContext<'_>) -> usize {
    let memory = context.memory.iter().map(|span| span.bytes.len());
    OVERHEAD_BYTES + collected(context).map(<[u8]>::len).into_iter().chain(memory).sum::<usize>()
}
