/** All that passes between the page and the kernel. Its other half is `lab/protocol.py` and `views/messages.py`. */

export const VERSION = 2;

/** The comm's id and target, and our key in the metadata of requests and outputs. */
export const NAME = 'jupyter_interactions';

/** The type of a request on the control channel, which the kernel reads while a cell runs. */
export const CONTROL = 'jupyter_interactions_request';

/** Followed by a job's id, the class of the Cancel button on its card. */
export const CANCEL_CLASS = 'ji-cancel-job-';

/** How the traceback of each of our own errors begins, whatever its class: with its name, between these codes. */
export const ownErrorHeading = (name: string) => `\x1b[31m${name}\x1b[0m`;

export type Reply = 'yes' | 'no' | 'always';

/** The metadata of a request for input that is our question. The user's own `input()` has none. */
export type QuestionMetadata = { replies: Reply[] };

/** A code cell: its id, the part of its source that prompts, and the turns in its output. */
export type CellSummary = [id: string, source: string, shown: string[]];

/** Travels with each execute request, and on its own when cells move. */
export type NotebookCells = { version: number; notebook: string; cells: CellSummary[]; fresh?: boolean };

export type Request =
  | ({ kind: 'sync'; cards: string[] } & NotebookCells)
  | { kind: 'choose'; version: number; cell: string; turn: string }
  | { kind: 'cancel'; version: number; job: string };

/** The metadata of an answer's outputs. `skip` counts the lines of text before and after the answer. */
export type OutputMetadata = {
  turn?: string;
  job?: string;
  private?: boolean;
  widget?: boolean;
  skip?: [number, number];
};

export type Output = { data: Record<string, string>; metadata: { [NAME]?: OutputMetadata } };

export type TurnMark = 'head' | 'stale' | 'replaced' | 'private' | 'job' | 'alone';

export interface TurnRow {
  id: string;
  /** Null if the cell that made it had no id. */
  cell: string | null;
  chain: string;
  /** Whether its chain is the one in use. */
  current: boolean;
  depth: number;
  prompt: string;
  marks: TurnMark[];
  tokens: number;
  cost: string;
}

/** A job is `unfinished` if the journal holds it and this kernel does not follow it. */
export type JobStatus =
  'running' | 'unfinished' | 'completed' | 'incomplete' | 'failed' | 'interrupted' | 'cancelled' | 'detached';

export interface JobRow {
  id: string;
  status: JobStatus;
  /** Words for the reader. Code must not depend on them. */
  doing: string;
  needs_approval: boolean;
  prompt: string;
  /** Null if the cell that made it had no id. */
  cell: string | null;
  who: string;
  time: string;
  tokens: number;
}

export interface RosterEntry {
  name: string;
  origin: string;
  description: string;
}

export interface State {
  turns: TurnRow[];
  /** Cells, in the notebook's order. */
  stale: string[];
  /** For a cell with several answers: all of them, oldest first. */
  versions: Record<string, string[]>;
  jobs: JobRow[];
  roster: { agents: RosterEntry[]; skills: RosterEntry[]; problems: string[] };
  spending: { spent: number; budget: number | null; lines: string[] };
}

/** `loaded` is false while the kernel only serves the page, and has not loaded the magics. */
export type Message = { version: number; loaded?: boolean } & (
  | { kind: 'hello' }
  | { kind: 'state'; changes: Partial<State> }
  | { kind: 'record'; job: string; output: Output }
  | { kind: 'chosen'; cell: string; outputs: Output[] }
  | { kind: 'problem'; text: string }
);

export const EMPTY: State = {
  turns: [],
  stale: [],
  versions: {},
  jobs: [],
  roster: { agents: [], skills: [], problems: [] },
  spending: { spent: 0, budget: null, lines: [] },
};
