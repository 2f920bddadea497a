/** Opens agents' and skills' files in JupyterLab's editor. The server hides `.gemini`, so they come through the kernel. */

import { JupyterFrontEnd } from '@jupyterlab/application';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { Contents, Drive } from '@jupyterlab/services';

import { KernelConnection } from './kernel-connection';

const DRIVE = 'gemini';

const refuse = () => Promise.reject(new Error('An agent’s file can only be opened and saved here.'));

/** A path is a notebook's path and the file's, each encoded, and then the file's name for its tab. */
class AgentFiles extends Drive {
  override newUntitled = refuse;
  override delete = refuse;
  override rename = refuse;
  override copy = refuse;
  override getDownloadUrl = refuse;
  override restoreCheckpoint = refuse;

  constructor(private readonly notebooks: INotebookTracker) {
    super({ name: DRIVE });
  }

  override get(path: string): Promise<Contents.IModel> {
    return this.exchange(path);
  }

  override save(path: string, options: Partial<Contents.IModel> = {}): Promise<Contents.IModel> {
    return this.exchange(path, String(options.content));
  }

  override listCheckpoints(): Promise<Contents.ICheckpointModel[]> {
    return Promise.resolve([]);
  }

  override createCheckpoint(): Promise<Contents.ICheckpointModel> {
    return Promise.resolve({ id: 'none', last_modified: new Date().toISOString() });
  }

  private async exchange(path: string, text?: string): Promise<Contents.IModel> {
    const [notebook = '', file = '', name = ''] = path.split('/').map(decodeURIComponent);
    const find = () =>
      this.notebooks.find(panel => panel.context.path === notebook && KernelConnection.of(panel).ready);
    for (let tries = 0; !find() && tries < 100; tries++) {
      await new Promise(resolve => setTimeout(resolve, 100)); // after a reload, the notebook opens at the same time
    }
    const panel = find();
    const reply = panel
      ? await KernelConnection.of(panel).file(file, text)
      : {
          error: `This file is reached through the kernel of ${notebook}. Open that notebook, and run a cell.`,
        };
    if ('error' in reply) {
      throw new Error(reply.error);
    }
    const times = { created: reply.modified, last_modified: reply.modified };
    return {
      name,
      path,
      type: 'file',
      format: 'text',
      mimetype: 'text/plain',
      writable: true,
      content: reply.text,
      ...times,
    };
  }
}

export type OpenFile = (panel: NotebookPanel, path: string) => void;

export function addAgentFiles(app: JupyterFrontEnd, notebooks: INotebookTracker): OpenFile {
  app.serviceManager.contents.addDrive(new AgentFiles(notebooks));
  return (panel, path) => {
    const parts = [...[panel.context.path, path].map(encodeURIComponent), path.split('/').pop()];
    void app.commands.execute('docmanager:open', { path: `${DRIVE}:${parts.join('/')}`, factory: 'Editor' });
  };
}
