//! Tensors of one run, kept under keys that mean the same in another form of the model.

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_ir::{GraphId, Module, NodeId, Text, ValueId};

use crate::evaluate::interpreter::RunError;
use crate::evaluate::observer::Observer;
use crate::evaluate::session::Feed;
use crate::fact::Datum;

/// An If in a loop has its other branch run at most this often.
const MOST_VISITS: usize = 8;

/// Where in a run a tensor appears.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Output,
    /// It is computed, inside this many branches that were not taken.
    Inner {
        depth: usize,
    },
    /// It is what an If would have given if it had taken its other branch. That holds whichever way round a model has
    /// its condition and its branches.
    OtherBranch {
        depth: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) name: Text,
    pub(super) place: Place,
    /// How often the name has appeared in this place before, as in a loop.
    pub(super) visit: usize,
}

/// Hands out the keys of one run.
#[derive(Default)]
pub(super) struct Keys(FxHashMap<(Text, Place), usize>);

impl Keys {
    pub(super) fn next(&mut self, name: &Text, place: Place) -> Key {
        let visits = self.0.entry((name.clone(), place)).or_default();
        *visits += 1;
        Key { name: name.clone(), place, visit: *visits - 1 }
    }

    fn visits(&self, name: &Text, place: Place) -> usize {
        self.0.get(&(name.clone(), place)).copied().unwrap_or(0)
    }
}

/// Which branches to run although they are not taken.
#[derive(Clone, Default)]
pub(super) enum OtherBranches {
    #[default]
    None,
    /// These bodies of the reference.
    Bodies(FxHashSet<GraphId>),
    /// Those of the Ifs that give tensors of these names.
    Giving(FxHashSet<Text>),
}

/// One run of a branch that was not taken.
#[derive(Clone)]
pub(super) struct BranchRun {
    /// The branch, then the bodies in it that ran.
    pub(super) bodies: Vec<GraphId>,
    pub(super) results: Vec<Key>,
    pub(super) failure: Option<RunError>,
}

#[derive(Clone, Default)]
pub(super) struct Recording {
    pub(super) tensors: FxHashMap<Key, Datum>,
    /// The keys of the outputs, then those of the other branches' results.
    pub(super) results: Vec<Key>,
    pub(super) branches: Vec<BranchRun>,
}

impl Recording {
    pub(super) fn add_outputs(&mut self, outputs: Feed) {
        let mut keys = Vec::new();
        for (name, datum) in outputs {
            let key = Key { name, place: Place::Output, visit: 0 };
            self.tensors.insert(key.clone(), datum);
            keys.push(key);
        }
        self.results.splice(0..0, keys);
    }
}

/// Gives the datum to put in the place of a recorded one.
pub(super) type Pin<'a> = &'a dyn Fn(&Key, &Datum) -> Option<Datum>;

pub(super) struct Recorder<'a> {
    /// The inner tensors to record.
    chosen: Option<&'a FxHashSet<Text>>,
    other_branches: &'a OtherBranches,
    pin: Option<Pin<'a>>,
    keys: Keys,
    /// For each untaken branch that is running, the bodies that it has entered.
    open_branches: Vec<Vec<GraphId>>,
    pub(super) recording: Recording,
}

impl<'a> Recorder<'a> {
    pub(super) fn new(other_branches: &'a OtherBranches) -> Self {
        let (keys, recording) = Default::default();
        Self { chosen: None, other_branches, pin: None, keys, open_branches: Vec::new(), recording }
    }

    pub(super) fn choosing(self, names: &'a FxHashSet<Text>) -> Self {
        Self { chosen: Some(names), ..self }
    }

    pub(super) fn pinning(self, pin: Pin<'a>) -> Self {
        Self { pin: Some(pin), ..self }
    }
}

fn output_names(module: &Module, node: NodeId) -> impl Iterator<Item = &Text> {
    module[node].outputs().iter().flatten().map(|&output| module[output].name()).filter(|name| !name.is_empty())
}

impl Observer for Recorder<'_> {
    fn value(&mut self, module: &Module, value: ValueId, datum: &mut Datum) {
        let name = module[value].name();
        if !self.chosen.is_some_and(|chosen| chosen.contains(name)) {
            return;
        }
        let key = self.keys.next(name, Place::Inner { depth: self.open_branches.len() });
        let pinned = self.pin.and_then(|pin| pin(&key, datum));
        self.recording.tensors.insert(key, datum.clone());
        if let Some(pinned) = pinned {
            *datum = pinned;
        }
    }

    fn graph(&mut self, _: &Module, graph: GraphId) {
        if let Some(entered) = self.open_branches.last_mut().filter(|entered| !entered.contains(&graph)) {
            entered.push(graph);
        }
    }

    fn begin_other_branch(&mut self, module: &Module, node: NodeId, branch: GraphId) -> bool {
        let is_wanted = match self.other_branches {
            OtherBranches::None => false,
            OtherBranches::Bodies(bodies) => bodies.contains(&branch),
            OtherBranches::Giving(names) => output_names(module, node).any(|name| names.contains(name)),
        };
        let place = Place::OtherBranch { depth: self.open_branches.len() };
        let begins = is_wanted && output_names(module, node).any(|name| self.keys.visits(name, place) < MOST_VISITS);
        if begins {
            self.open_branches.push(vec![branch]);
        }
        begins
    }

    fn end_other_branch(&mut self, module: &Module, node: NodeId, results: &Result<Vec<Datum>, RunError>) {
        let bodies = self.open_branches.pop().unwrap_or_default();
        let place = Place::OtherBranch { depth: self.open_branches.len() };
        let mut run = BranchRun { bodies, results: Vec::new(), failure: results.as_ref().err().cloned() };
        for (index, output) in module[node].outputs().iter().enumerate() {
            let Some(name) = output.map(|output| module[output].name()).filter(|name| !name.is_empty()) else {
                continue;
            };
            let key = self.keys.next(name, place);
            if let Some(datum) = results.as_ref().ok().and_then(|results| results.get(index)) {
                self.recording.tensors.insert(key.clone(), datum.clone());
                self.recording.results.push(key.clone());
            }
            run.results.push(key);
        }
        self.recording.branches.push(run);
    }
}
