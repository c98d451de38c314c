package peer;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.api.common.JobExecutionResult;
import org.apache.flink.api.common.accumulators.LongCounter;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFilterFunction;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ArrayNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.table.api.TableException;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

/** Runs streaming SQL scripts on the session cluster, and times the INSERT with which each ends. */
public final class Script {
    private static final Pattern SET = Pattern.compile("SET '(.+)' = '(.+)'");
    private static final Map<String, String> SETTINGS = Map.of(
            "execution.target", "remote",
            "execution.attached", "true",
            "rest.address", "127.0.0.1",
            "parallelism.default", "2",
            "pipeline.object-reuse", "true",
            "restart-strategy.type", "none",
            "table.local-time-zone", "UTC",
            "table.exec.mini-batch.enabled", "true",
            "table.exec.mini-batch.allow-latency", "2 s",
            "table.exec.mini-batch.size", "50000");

    /** Counts the rows that a result gains and loses, and passes none on. */
    static final class Count extends RichFilterFunction<Row> {
        private final LongCounter additions = new LongCounter();
        private final LongCounter retractions = new LongCounter();

        @Override
        public void open(OpenContext context) {
            getRuntimeContext().addAccumulator("additions", additions);
            getRuntimeContext().addAccumulator("retractions", retractions);
        }

        @Override
        public boolean filter(Row row) {
            (row.getKind() == RowKind.INSERT || row.getKind() == RowKind.UPDATE_AFTER ? additions : retractions).add(1L);
            return false;
        }
    }

    /** PORT ROUNDS SECONDS CHECKPOINT_INTERVAL FILE... */
    public static void main(String[] args) throws Exception {
        // Flink's client threads would keep a failed run alive.
        Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            System.exit(1);
        });
        Map<String, String> settings = new HashMap<>(SETTINGS);
        settings.put("rest.port", args[0]);
        settings.put("execution.checkpointing.interval", args[3]);
        ObjectNode out = Rest.JSON.createObjectNode();
        ArrayNode results = out.putArray("results");
        for (int i = 4; i < args.length; i++) {
            Path file = Path.of(args[i]);
            ObjectNode result = results.addObject().put("script", file.getFileName().toString());
            measure(file, settings, Integer.parseInt(args[1]), Integer.parseInt(args[2]), result);
            System.err.println(result);
        }
        System.out.println(out);
        System.exit(0);
    }

    /** A statement ends with a semicolon at the end of a line. The last is `INSERT INTO name SELECT ...`. */
    private static void measure(Path file, Map<String, String> settings, int rounds, int seconds, ObjectNode result) throws Exception {
        String[] statements = Files.readString(file).strip().split(";\\s*(\\n\\s*|$)");
        String insert = statements[statements.length - 1];
        StreamExecutionEnvironment env = new StreamExecutionEnvironment(Configuration.fromMap(settings));
        StreamTableEnvironment tables = StreamTableEnvironment.create(env);
        for (int i = 0; i < statements.length - 1; i++) {
            Matcher set = SET.matcher(statements[i]);
            if (set.matches()) tables.getConfig().set(set.group(1), set.group(2));
            else tables.executeSql(statements[i]);
        }

        // The warm-up counts the result's rows, which a blackhole does not tell.
        try {
            String query = insert.replaceFirst("INSERT INTO \\w+", "");
            tables.toChangelogStream(tables.sqlQuery(query)).filter(new Count()).sinkTo(new DiscardingSink<>());
        } catch (TableException refusal) {
            // Valid SQL that the planner cannot run. A mistake in the script is another exception, and ends the run.
            result.put("refused", refusal.getMessage().lines().findFirst().orElse(""));
            return;
        }
        JobExecutionResult warmUp = env.execute();
        long additions = warmUp.<Long>getAccumulatorResult("additions");
        long retractions = warmUp.<Long>getAccumulatorResult("retractions");
        result.put("rows", additions - retractions).put("retractions", retractions);

        Rest rest = new Rest(settings.get("rest.port"));
        ArrayNode times = result.putArray("ms");
        long end = System.nanoTime() + seconds * 1_000_000_000L;
        do {
            String id = tables.executeSql(insert).getJobClient().orElseThrow().getJobID().toString();
            rest.awaitFinished(id, 250, 900);
            times.add(rest.get("/jobs/" + id).path("duration").asLong());
        } while (times.size() < rounds && System.nanoTime() < end);
    }
}
