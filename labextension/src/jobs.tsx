/** Jobs outside their cards: the count in the status bar, and the notice when one ends. */

import { JupyterFrontEnd } from '@jupyterlab/application';
import { Notification } from '@jupyterlab/apputils';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { IStatusBar } from '@jupyterlab/statusbar';
import { Button } from '@jupyterlab/ui-components';
import React from 'react';

import { PREFIX, reveal } from './commands';
import { ConnectionView } from './connection-view';
import { KernelConnection } from './kernel-connection';
import { CANCEL_CLASS } from './protocol';
import { Settings } from './settings';

const watched = new WeakSet<KernelConnection>();

export function watchJobs(panel: NotebookPanel, app: JupyterFrontEnd, settings: Settings): void {
  const connection = KernelConnection.of(panel);
  // A widget's message waits for the running cell, so a card's Cancel also goes the quick way.
  panel.content.node.addEventListener('click', event => {
    const button = (event.target as Element).closest('.jupyter-button');
    const job = connection.state.jobs.find(({ id }) => button?.classList.contains(CANCEL_CLASS + id));
    if (job && panel.sessionContext.session?.kernel?.status === 'busy') {
      connection.cancel(job.id);
    }
  });
  if (watched.has(connection)) {
    return;
  }
  watched.add(connection);
  connection.jobEnded.connect((_, job) => {
    if (settings.notifyJobs && job.status !== 'cancelled') {
      const show = () => {
        app.shell.activateById(panel.id);
        void reveal(panel, job.cell);
      };
      const outcome = job.status === 'completed' ? 'success' : job.status === 'failed' ? 'error' : 'warning';
      Notification.emit(`Job ${job.status}: ${job.prompt}`, outcome, {
        autoClose: 10000,
        actions: [{ label: 'Show', callback: show }],
      });
    }
  });
}

export function addJobCount(statusBar: IStatusBar, app: JupyterFrontEnd, notebooks: INotebookTracker): void {
  const item = new ConnectionView(notebooks, ({ state }) => {
    const running = state.jobs.filter(job => job.status === 'running');
    const waiting = running.some(job => job.needs_approval);
    return running.length ? (
      <Button
        minimal
        small
        title="Show the jobs"
        onClick={() => void app.commands.execute(`${PREFIX}show-panel`)}
      >
        {`${running.length} ${running.length === 1 ? 'job' : 'jobs'} running${waiting ? ', approval needed' : ''}`}
      </Button>
    ) : null;
  });
  item.addClass('ji-status');
  statusBar.registerStatusItem(`${PREFIX}jobs`, { item, align: 'left', rank: 10 });
}
