//! The branch to review: 30 new files of one-line functions, about 130 KB in all. Each function
//! should add a tax to a price, and four subtract it.

use crate::world::World;

const FILES: u32 = 30;
const FUNCTIONS_PER_FILE: u32 = 88;

pub const BUGS: [Function; 4] = [
    Function { file_number: 3, index: 20 },
    Function { file_number: 3, index: 60 },
    Function { file_number: 11, index: 40 },
    Function { file_number: 24, index: 10 },
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    file_number: u32,
    /// Its position in the file, from 0.
    index: u32,
}

impl Function {
    pub fn name(self) -> String {
        format!("total_{:02}_{:02}", self.file_number, self.index)
    }

    pub fn file(self) -> String {
        file_name(self.file_number)
    }

    pub fn line_number(self) -> u32 {
        self.index + 1
    }

    pub fn correct_line(self) -> String {
        format!("def {}(price, tax): return price + tax", self.name())
    }

    pub fn buggy_line(self) -> String {
        format!("def {}(price, tax): return price - tax", self.name())
    }
}

/// Makes a first commit on `main`, then commits the change to the branch `feat` and stays there.
pub fn create(world: &World) {
    world.write("README.md", "Prices.\n").commit("Begin");
    world.git(&["switch", "-qc", "feat"]);
    for file_number in 0..FILES {
        let mut source = String::new();
        for index in 0..FUNCTIONS_PER_FILE {
            let function = Function { file_number, index };
            let is_buggy = BUGS.contains(&function);
            source += &if is_buggy { function.buggy_line() } else { function.correct_line() };
            source += "\n";
        }
        world.write(file_name(file_number), source);
    }
    world.commit("Add the totals");
}

pub fn diff(world: &World) -> String {
    world.git(&["diff", "main...feat"])
}

/// How many bugs are still in the files, which `read_file` gives by name.
pub fn bugs_left(read_file: impl Fn(&str) -> String) -> usize {
    BUGS.iter().filter(|bug| read_file(&bug.file()).contains(&bug.buggy_line())).count()
}

fn file_name(file_number: u32) -> String {
    format!("m{file_number:02}.py")
}
