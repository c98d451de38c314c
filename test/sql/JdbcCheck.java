import java.lang.reflect.Field;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.Statement;
import java.util.Arrays;
import org.apache.flink.table.data.GenericArrayData;
import org.apache.flink.table.data.GenericRowData;

/** Uses Flink's JDBC driver as an application would, and prints what it saw. */
public class JdbcCheck {
    public static void main(String[] args) throws Exception {
        try (Connection connection = DriverManager.getConnection(args[0]); Statement statement = connection.createStatement()) {
            System.out.println("in " + connection.getCatalog() + "." + connection.getSchema());
            statement.execute(args[1]);
            try (ResultSet row = statement.executeQuery("SELECT * FROM every_type")) {
                while (row.next()) {
                    for (int at = 1; at <= row.getMetaData().getColumnCount(); at++) {
                        String name = row.getMetaData().getColumnName(at);
                        System.out.println(name + " " + show(valueAt(row, at)));
                    }
                }
            }

            long count = 0, sum = 0;
            try (ResultSet row = statement.executeQuery("SELECT range AS n FROM range(1000000)")) {
                for (; row.next(); count++) sum += row.getLong(1);
            }
            System.out.println(count + " rows add up to " + sum);

            statement.execute("CREATE TABLE ticks (n INT) WITH ('connector' = 'datagen', 'fields.n.min' = '7', 'fields.n.max' = '7')");
            try (ResultSet row = statement.executeQuery("SELECT n * 6 FROM ticks")) {
                System.out.println("endless " + row.next() + " " + row.getInt(1));
            }

            try (ResultSet row = statement.executeQuery("SELECT missing FROM every_type")) {
                System.out.println("no error " + row.next());
            } catch (Exception error) {
                Throwable cause = error;
                while (cause.getCause() != null) cause = cause.getCause();
                System.out.println("error " + cause.getMessage().replace('\n', ' '));
            }
        }
    }

    /** The driver decodes arrays and rows, but has no getter for them. */
    private static Object valueAt(ResultSet row, int at) throws Exception {
        if (!row.getMetaData().getColumnTypeName(at).matches("(ARRAY|ROW).*")) return row.getObject(at);
        Field current = row.getClass().getDeclaredField("currentRow");
        current.setAccessible(true);
        Object value = ((GenericRowData) current.get(row)).getField(at - 1);
        return value instanceof GenericArrayData array ? array.toObjectArray() : value;
    }

    private static String show(Object value) {
        if (value instanceof byte[] bytes) return Arrays.toString(bytes);
        if (value instanceof Object[] items) return Arrays.toString(items);
        return String.valueOf(value);
    }
}
