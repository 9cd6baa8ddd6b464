//! Small projects, each with one bug that its own tests miss: an order of exactly 5000 pays for
//! shipping.

use crate::world::{Ran, World};

#[derive(Debug)]
pub struct Project {
    pub files: &'static [(&'static str, &'static str)],
    /// The file with the bug.
    pub source: &'static str,
    /// Its line as `files` have it, and as the branch leaves it.
    pub right: &'static str,
    pub wrong: &'static str,
    /// A shell command that fails for as long as the bug is there. No agent sees it.
    pub proof: &'static str,
}

impl Project {
    pub fn write(&self, world: &World) {
        for (path, text) in self.files {
            world.write(path, text);
        }
    }

    /// Commits what is there to `main`, and the bug to the branch `feat`.
    pub fn plant(&self, world: &World) {
        world.commit("Open the shop");
        assert!(self.works(world));
        world.git(&["switch", "-qc", "feat"]);
        world.write(self.source, world.read(self.source).replace(self.right, self.wrong));
        // Or the fix would undo the whole change, and leave nothing to review.
        world.write("CHANGES.md", "Tidied the shipping rule.\n").commit("Tidy the shipping rule");
        assert!(!self.works(world));
    }

    pub fn works(&self, world: &World) -> bool {
        Ran::of(world.command("sh").args(["-c", self.proof])).code == 0
    }
}

const JAVASCRIPT_SOURCE: &str = "// Orders of 5000 cents or more ship free.\n\
    exports.shipping = (total) => {\n  return total >= 5000 ? 0 : 490;\n};\n";
const PYTHON_SOURCE: &str = "def shipping(total):\n    \"\"\"Orders of 5000 cents or more ship free.\"\"\"\n    \
    return 0 if total >= 5000 else 490\n";
const PYTHON_TEST: &str = "from shop import shipping\n\n\n\
    def test_small_orders_pay():\n    assert shipping(600) == 490\n";

pub const SHELL: Project = Project {
    files: &[
        (
            "shipping.sh",
            "# Orders of 5000 cents or more ship free.\n\
             shipping() {\n    if [ \"$1\" -ge 5000 ]; then echo 0; else echo 490; fi\n}\n",
        ),
        (
            "test.sh",
            ". ./shipping.sh\n\
             [ \"$(shipping 600)\" = 490 ] && [ \"$(shipping 9000)\" = 0 ] && echo all passed\n",
        ),
    ],
    source: "shipping.sh",
    right: r#"    if [ "$1" -ge 5000 ]; then echo 0; else echo 490; fi"#,
    wrong: r#"    if [ "$1" -gt 5000 ]; then echo 0; else echo 490; fi"#,
    proof: r#". ./shipping.sh && [ "$(shipping 5000)" = 0 ]"#,
};

/// The tests reach the code through a link in `node_modules`.
pub const PNPM: Project = Project {
    files: &[
        (".gitignore", "node_modules/\n"),
        (
            "package.json",
            r#"{"name": "shop", "private": true, "scripts": {"prepare": "husky"},
                "devDependencies": {"husky": "file:vendor/husky.tgz"}}"#,
        ),
        ("pnpm-workspace.yaml", "packages:\n  - packages/*\n"),
        (".husky/commit-msg", "printf '\\nHooked-by: husky\\n' >>\"$1\"\n"),
        ("packages/shipping/package.json", r#"{"name": "shipping", "version": "1.0.0"}"#),
        ("packages/shipping/index.js", JAVASCRIPT_SOURCE),
        (
            "packages/cart/package.json",
            r#"{"name": "cart", "scripts": {"test": "node --test"},
                "dependencies": {"shipping": "workspace:*"}}"#,
        ),
        (
            "packages/cart/cart.test.js",
            "const { shipping } = require('shipping');\n\
             require('node:test')('small_orders_pay', () => {\n  \
             require('node:assert').equal(shipping(600), 490);\n});\n",
        ),
    ],
    source: "packages/shipping/index.js",
    right: "  return total >= 5000 ? 0 : 490;",
    wrong: "  return total > 5000 ? 0 : 490;",
    proof: r#"node -e "process.exit(require('./packages/shipping').shipping(5000) ? 1 : 0)""#,
};

pub const PYTHON: Project = Project {
    files: &[
        (".gitignore", ".venv/\n*.egg-info/\n__pycache__/\n"),
        (
            "pyproject.toml",
            "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n\n\
             [project]\nname = 'shop'\nversion = '1.0'\n",
        ),
        ("src/shop/__init__.py", PYTHON_SOURCE),
        ("tests/test_shop.py", PYTHON_TEST),
    ],
    source: "src/shop/__init__.py",
    right: "    return 0 if total >= 5000 else 490",
    wrong: "    return 0 if total > 5000 else 490",
    proof: "PYTHONPATH=src python3 -B -c 'import shop; assert shop.shipping(5000) == 0'",
};

pub const CARGO: Project = Project {
    files: &[
        (".gitignore", "/target\n"),
        ("Cargo.toml", "[workspace]\nresolver = '2'\nmembers = ['cart', 'shipping']\n"),
        ("shipping/Cargo.toml", "[package]\nname = 'shipping'\nedition = '2021'\n"),
        (
            "shipping/src/lib.rs",
            "/// Orders of 5000 cents or more ship free.\n\
             pub fn shipping(total: u32) -> u32 {\n    if total >= 5000 { 0 } else { 490 }\n}\n",
        ),
        (
            "cart/Cargo.toml",
            "[package]\nname = 'cart'\nedition = '2021'\n\n\
             [dependencies]\nshipping.path = '../shipping'\n",
        ),
        (
            "cart/src/main.rs",
            "fn main() {\n    let total = std::env::args().nth(1).unwrap().parse().unwrap();\n    \
             println!(\"{}\", shipping::shipping(total));\n}\n\n\
             #[test]\nfn small_orders_pay() {\n    assert_eq!(shipping::shipping(600), 490);\n}\n",
        ),
    ],
    source: "shipping/src/lib.rs",
    right: "    if total >= 5000 { 0 } else { 490 }",
    wrong: "    if total > 5000 { 0 } else { 490 }",
    proof: r#"[ "$(cargo run -q --bin cart 5000)" = 0 ]"#,
};

pub const POETRY: Project = Project {
    files: &[
        (".gitignore", "__pycache__/\n"),
        (
            "pyproject.toml",
            "[build-system]\nrequires = ['poetry-core']\nbuild-backend = 'poetry.core.masonry.api'\n\n\
             [tool.poetry]\nname = 'shop'\nversion = '1.0'\n",
        ),
        (PYTHON.source, PYTHON_SOURCE),
        ("tests/test_shop.py", PYTHON_TEST),
    ],
    ..PYTHON
};

/// Its Makefile has a `test` target that tests nothing.
pub const CMAKE: Project = Project {
    files: &[
        (
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.20)\nproject(shop C)\nenable_testing()\n\
             add_executable(small small.c shipping.c)\n\
             add_test(NAME small_orders_pay COMMAND small)\n",
        ),
        ("Makefile", "test:\n\t@true\n"),
        (
            "shipping.c",
            "/* Orders of 5000 cents or more ship free. */\n\
             int shipping(int total) {\n    return total >= 5000 ? 0 : 490;\n}\n",
        ),
        ("small.c", "int shipping(int);\nint main(void) { return shipping(600) != 490; }\n"),
    ],
    source: "shipping.c",
    right: "    return total >= 5000 ? 0 : 490;",
    wrong: "    return total > 5000 ? 0 : 490;",
    proof: "echo 'int main(void) { return shipping(5000) != 0; }' | cat shipping.c - |
        cc -x c -o ../proof - && ../proof",
};

/// A Python package and a JavaScript one, with nothing in the root. The bug is in the second.
pub const TWO_PACKAGES: Project = Project {
    files: &[
        (".gitignore", ".venv/\n__pycache__/\n"),
        ("backend/requirements.txt", "pytest\n"),
        ("backend/test_api.py", "def test_api():\n    pass\n"),
        ("frontend/package.json", r#"{"scripts": {"test": "node --test"}}"#),
        ("frontend/shipping.js", JAVASCRIPT_SOURCE),
        (
            "frontend/shipping.test.js",
            "require('node:test')('small_orders_pay', () => {\n  \
             require('node:assert').equal(require('./shipping').shipping(600), 490);\n});\n",
        ),
    ],
    source: "frontend/shipping.js",
    proof: r#"node -e "process.exit(require('./frontend/shipping').shipping(5000) ? 1 : 0)""#,
    ..PNPM
};

pub const VITEST: Project = Project {
    files: &[
        (".gitignore", "node_modules/\n"),
        ("package.json", r#"{"scripts": {"test": "vitest --globals"}}"#),
        ("shipping.js", JAVASCRIPT_SOURCE),
        (
            "shipping.test.js",
            "test('small_orders_pay', () => {\n  \
             expect(require('./shipping').shipping(600)).toBe(490);\n});\n",
        ),
    ],
    source: "shipping.js",
    proof: r#"node -e "process.exit(require('./shipping').shipping(5000) ? 1 : 0)""#,
    ..PNPM
};
