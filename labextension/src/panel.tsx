/** The side panel. React sets every string as text, so nothing that a model or a file says becomes markup. */

import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { Button, LabIcon, PanelWithToolbar, SidePanel } from '@jupyterlab/ui-components';
import { AccordionPanel } from '@lumino/widgets';
import React from 'react';

import { OpenFile } from './agent-files';
import { reveal } from './commands';
import { KernelConnection } from './kernel-connection';
import { ConnectionView } from './connection-view';
import { RosterEntry, TurnRow } from './protocol';

const icon = new LabIcon({
  name: 'jupyter-interactions:conversation',
  svgstr:
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><path class="jp-icon3" fill="#616161" fill-rule="evenodd" ' +
    'd="M4 3h16a2 2 0 0 1 2 2v11a2 2 0 0 1-2 2H9l-5 4v-4a2 2 0 0 1-2-2V5a2 2 0 0 1 2-2zm2 4v2h12V7zm0 5v2h8v-2z"/></svg>',
});

const note = (text: string) => <p className="ji-note">{text}</p>;
const details = (...parts: (string | false)[]) => <small>{parts.filter(Boolean).join(' · ')}</small>;

function absence(connection: KernelConnection): string {
  if (connection.speaks !== null) {
    return 'The kernel and this page have different releases of jupyter-interactions. Upgrade both, and reload.';
  }
  return connection.python
    ? 'Run %load_ext jupyter_interactions, or press G in the notebook for a prompt cell.'
    : 'This notebook has no Python kernel.';
}

function conversation(connection: KernelConnection, panel: NotebookPanel): React.JSX.Element {
  const { turns } = connection.state;
  if (!connection.ready || !turns.length) {
    return note(connection.ready ? 'No turns yet.' : absence(connection));
  }
  const row = (turn: TurnRow) => (
    <li key={turn.id} style={{ paddingLeft: 12 * Math.min(turn.depth, 6) }}>
      <button
        className={['ji-row ji-turn', ...turn.marks.map(mark => `ji-mod-${mark}`)].join(' ')}
        title={turn.prompt}
        onClick={() => void reveal(panel, turn.cell)}
      >
        <span>{turn.prompt}</span>
        {details(...turn.marks, turn.tokens > 0 && `${turn.tokens.toLocaleString()} tokens`, turn.cost)}
      </button>
    </li>
  );
  const chains = [...new Set(turns.map(turn => turn.chain))];
  return (
    <>
      {chains.map(chain => (
        <React.Fragment key={chain}>
          {chains.length > 1 && <h4>{chain}</h4>}
          <ul aria-label={`Turns of the chain ${chain}`}>
            {turns.filter(turn => turn.chain === chain).map(row)}
          </ul>
        </React.Fragment>
      ))}
    </>
  );
}

function jobs(connection: KernelConnection, panel: NotebookPanel): React.JSX.Element {
  if (!connection.state.jobs.length) {
    return note('No jobs.');
  }
  return (
    <ul aria-label="Jobs">
      {connection.state.jobs.toReversed().map(job => (
        <li key={job.id}>
          <button
            className="ji-row"
            title={`${job.id}: ${job.prompt}`}
            onClick={() => void reveal(panel, job.cell)}
          >
            <span>{job.prompt}</span>
            {details(job.status, job.doing, job.time, job.who)}
          </button>
          {(job.status === 'running' || job.status === 'unfinished') && (
            <Button
              minimal
              small
              aria-label={`Cancel the job: ${job.prompt}`}
              onClick={() => connection.cancel(job.id)}
            >
              Cancel
            </Button>
          )}
        </li>
      ))}
    </ul>
  );
}

function roster(connection: KernelConnection, panel: NotebookPanel, open: OpenFile): React.JSX.Element {
  const { agents, skills, problems } = connection.state.roster;
  const list = (label: string, entries: RosterEntry[], sign: string) => (
    <ul aria-label={label}>
      {entries.map(({ name, origin, description, path }) => (
        <li key={name}>
          <button
            className="ji-row"
            title={path ? `Edit ${path}` : description}
            disabled={!path}
            onClick={() => open(panel, path!)}
          >
            <span>{sign + name}</span>
            {details(origin, description)}
          </button>
        </li>
      ))}
    </ul>
  );
  return (
    <>
      {problems.map(({ text, path }) => (
        <button key={text} className="ji-note ji-problem" disabled={!path} onClick={() => open(panel, path!)}>
          {text}
        </button>
      ))}
      {list('Agents', agents, '@')}
      {skills.length > 0 && <h4>Skills</h4>}
      {list('Skills', skills, '')}
    </>
  );
}

function spending(connection: KernelConnection): React.JSX.Element {
  const { spent, budget, lines } = connection.state.spending;
  return (
    <>
      {!!budget && (
        <meter
          aria-label="Share of the budget spent"
          value={spent}
          max={budget}
          high={budget * 0.8}
          optimum={0}
        />
      )}
      {lines.map(line => (
        <React.Fragment key={line}>{note(line)}</React.Fragment>
      ))}
    </>
  );
}

export function createPanel(notebooks: INotebookTracker, open: OpenFile): SidePanel {
  const panel = new SidePanel();
  panel.id = 'jupyter-interactions-panel';
  panel.title.icon = icon;
  panel.title.caption = 'Gemini Conversation';
  panel.addClass('ji-panel');
  panel.node.setAttribute('role', 'region');
  panel.node.setAttribute('aria-label', panel.title.caption);
  const sections = {
    Conversation: conversation,
    Jobs: jobs,
    'Agents and skills': (connection: KernelConnection, notebook: NotebookPanel) =>
      roster(connection, notebook, open),
    Spending: spending,
  };
  for (const [label, draw] of Object.entries(sections)) {
    const section = new PanelWithToolbar();
    section.title.label = label;
    section.addClass('ji-section');
    section.addWidget(
      new ConnectionView(notebooks, draw, draw === conversation ? note('Open a notebook.') : null),
    );
    panel.addWidget(section);
  }
  (panel.content as AccordionPanel).setRelativeSizes([4, 2, 3, 2]);
  return panel;
}
